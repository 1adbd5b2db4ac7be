/* Every reduction of the gain, each moving smoothly. It acts after the chain, where a compressor
 * cannot undo it. */
#pragma once
#include "../dsp/ramp.h"

#define OTO_FADE_OUT_S 0.008
#define OTO_FALL_DB_PER_S 1500

typedef struct {
    float cap;
    bool muted, dipped;
    bool fading_out; /* a mute runs its course, even if it is taken back at once */

    oto_ramp reduction;
    float capped, fade, dip;
    float fall, cap_rise, fade_in_step, fade_out_step;
} oto_gain;

void oto_gain_init(oto_gain *gain, int rate_hz, bool fade_in);
/* Sets the ramp for the next hop. `cap_share` is what a cap would leave of the chain's gain, and
 * `share` what the protections leave. */
void oto_gain_update(oto_gain *gain, float cap_share, float share);

static inline bool oto_gain_audible(const oto_gain *gain) { return gain->reduction.to > 0; }
