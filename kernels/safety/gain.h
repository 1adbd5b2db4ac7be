/* The gain that was asked for, and every reduction of it, each moving smoothly. */
#pragma once
#include "../dsp/common.h"

/* Moves in a straight line across each hop. */
typedef struct {
    float from, to;
} oto_ramp;

typedef struct {
    float wanted, cap;
    bool muted, dipped;

    oto_ramp volume;    /* ahead of the forward stage */
    oto_ramp reduction; /* after it, where a compressor cannot undo it */
    float capped, fade, dip;
    float fall, rise, cap_rise, fade_in_step, fade_out_step;
} oto_gain;

void oto_gain_init(oto_gain *gain, int rate_hz, float wanted);
/* Sets the ramps for the next hop. `share` is what the protections leave of the gain. */
void oto_gain_update(oto_gain *gain, float stage_gain, float share);

static inline void oto_ramp_apply(oto_ramp ramp, const float *in, float *out, int first, int end) {
    const float slope = (ramp.to - ramp.from) / OTO_HOP;
    for (int i = first; i < end; i++)
        out[i] = in[i] * (ramp.from + slope * (float)i);
}
