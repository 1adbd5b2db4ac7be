/* Lowers the gain when the output howls or stays at the ceiling, whatever the canceller does. */
#pragma once
#include "limiter.h"

typedef struct {
    float hop_s, smoothing, lowest_tone, howl_power;
    int spacing; /* between the samples that are tested for a tone */

    float power, neighbours, product; /* running sums of that test */
    float peak;                       /* of the output, decaying */
    float ceiling_s;                  /* for how long the limiter has been busy */
    float tone_s, tone_onset_power;

    float trial_s, trial_power; /* a cut is on trial until the input has had time to answer */
    bool nudging, trial_tonal;
    float hold_s, calm_s, release, patience;

    float cut;               /* as a share of the gain */
    float share;             /* with the nudge */
    int howls, proven_howls; /* cuts, and those after which the input fell */
} oto_guard;

void oto_guard_init(oto_guard *guard, int rate_hz, float ceiling);
/* Once a hop, with the forward path's input and output for it. `curable` tells whether a canceller
 * is at work on the cause, which decides only how soon the gain returns. */
void oto_guard_update(oto_guard *guard, const float *input, const float *output,
                      const oto_limiter *limiter, bool curable);
