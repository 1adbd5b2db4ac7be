/* The Kalman canceller's model of the sound: a long, slow predictor that resolves the partials of
 * music, followed by a short, quick one that follows speech. */
#pragma once
#include "lpc.h"

typedef struct {
    const oto_vector *vector;
    oto_lpc slow, quick;
    int wanted_slow_order, slow_order, quick_order;
    float slow_taps[OTO_MAX_LPC_ORDER + 1], quick_taps[2 * OTO_HOP];
} oto_whitener;

enum {
    OTO_MAX_WHITENED = OTO_MAX_STATES + 3 * OTO_HOP,         /* samples in one call */
    OTO_WHITENER_REACH = OTO_MAX_LPC_ORDER + 1 + 2 * OTO_HOP /* before the first of them */
};

void oto_whitener_init(oto_whitener *whitener, const oto_vector *vector, int rate_hz);
/* Fits the sound just before `end`. The model stays shorter than the `loop`, or it would explain
 * the feedback away. */
void oto_whitener_fit(oto_whitener *whitener, const float *end, int loop, bool slow_too);
/* Whitens the `count` samples before `end`, afresh, so that all have passed the same filter. */
void oto_whiten(const oto_whitener *whitener, const float *end, int count, float *white);
