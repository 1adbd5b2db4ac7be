/* Lowers the gain when the output howls or stays at the ceiling, whatever the canceller does. */
#pragma once
#include "limiter.h"

/* What the guard sees of the forward path in one hop. */
typedef struct {
    const float *input, *output;
    const oto_limiter *limiter;
    float squeeze_db; /* how far the stage holds its gain down */
    int delay;        /* samples from a change of gain to its echo in the input */
    bool curable;     /* a canceller is at work on the cause, so the gain may return soon */
} oto_guard_view;

typedef struct {
    float hop_s, lowest_treble;
    int spacing, shortest_lap; /* in samples, and in hops */

    int hop;                     /* within the lap, which is one trip round the loop */
    float input, treble, output; /* energies so far in this lap */
    float echoed_power;          /* of the lap of output that is now coming back */
    float level_db, path_db;   /* the input's treble in the last lap, and that over the output's */
    float steady_s, ceiling_s; /* for how long that ratio has stood, and the limiter been busy */
    float peak;                /* of the output, decaying */

    float wobble_db; /* the level's mean change from lap to lap */

    bool testing, saturated; /* the latter: this test allows for a saturated receiver */
    int score;               /* of the test: how surely the input follows the dips */
    float since_gap_s;
    float gap_from_db; /* the level before the gap */
    float dips_db[3];  /* of the last laps, newest first */
    float wait_s;      /* the time of steady sound at which the next test starts */
    uint32_t dice;

    float trial_s, trial_db; /* a cut is on trial until the input has had time to fall */
    float hold_s, calm_s, release, patience;

    float cut, dip, share;   /* as shares of the gain: the last is the product of the others */
    int howls, proven_howls; /* cuts, and those after which the input fell */
} oto_guard;

void oto_guard_init(oto_guard *guard, int rate_hz);
void oto_guard_update(oto_guard *guard, const oto_guard_view *view); /* once a hop */
