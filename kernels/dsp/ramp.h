/* A gain that moves in a straight line across each hop. */
#pragma once
#include "common.h"

typedef struct {
    float from, to;
} oto_ramp;

static inline void oto_ramp_apply(oto_ramp ramp, const float *in, float *out, int first, int end) {
    const float slope = (ramp.to - ramp.from) / OTO_HOP;
    for (int i = first; i < end; i++)
        out[i] = in[i] * (ramp.from + slope * (float)i);
}

/* Rises from 0 to 1 as `x` does, with no corner at either end. */
static inline float oto_ease(float x) {
    x = oto_clamp(x, 0, 1);
    return x * x * (3 - 2 * x);
}
