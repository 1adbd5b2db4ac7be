/* The Kalman canceller's model of the sound: a long, slow predictor that resolves the partials of
 * music, followed by a short, quick one that follows speech. */
#pragma once
#include "lpc.h"

enum {
    OTO_QUICK_REACH = 2 * OTO_HOP,
    OTO_WHITENER_REACH = OTO_MAX_LPC_ORDER + 1 + OTO_QUICK_REACH,
    OTO_MAX_WHITENED = OTO_MAX_LPC_WINDOW / 4
};

/* The slow predictor's fit is spread over hops. */
typedef enum { OTO_SLOW_RESTS, OTO_SLOW_MEASURES, OTO_SLOW_SOLVES, OTO_SLOW_APPLIES } oto_slow_step;

/* A signal's latest samples through the slow predictor, all with its present taps. */
typedef struct {
    float samples[OTO_QUICK_REACH + OTO_MAX_WHITENED];
} oto_half_white;

typedef struct {
    const oto_vector *vector;
    oto_lpc slow, quick;
    int wanted_slow_order, next_slow_order, slow_order, quick_order;
    bool refitted; /* the slow predictor, in this hop */
    float slow_lags[OTO_MAX_LPC_ORDER + 1], next_slow_taps[OTO_MAX_LPC_ORDER + 1];
    float slow_taps[OTO_MAX_LPC_ORDER + 1], quick_taps[OTO_QUICK_REACH];
    oto_half_white sound;
} oto_whitener;

void oto_whitener_init(oto_whitener *whitener, const oto_vector *vector, int rate_hz);
/* Fits the sound just before `end`, once a hop; after a hop that was left out, the step must be
 * OTO_SLOW_APPLIES. The model stays shorter than the `loop`, or it would explain the feedback away.
 */
void oto_whitener_fit(oto_whitener *whitener, const float *end, int loop, oto_slow_step step);
/* Whitens the `count` samples before `end`, all by the same filter. Each signal has its own
 * `memory`, and is whitened once after each fit. */
void oto_whiten(const oto_whitener *whitener, oto_half_white *memory, const float *end, int count,
                float *white);
