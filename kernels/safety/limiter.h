/* A look-ahead peak limiter. No input makes a sample of its output pass the ceiling. */
#pragma once
#include "true_peak.h"

enum { OTO_MAX_LOOKAHEAD = 32 };

typedef struct {
    float ceiling, release;
    float nearly; /* a peak within this factor of the ceiling renews the hold */
    int lookahead, hold_samples;
    int hold;    /* samples until the envelope may rise */
    int settled; /* samples for which the envelope has been 1, counted up to the lookahead */
    float envelope;
    bool between_samples;
    int watch; /* samples for which the true peak is still worth estimating */
    oto_true_peak true_peak;
    /* Indexed by place in the hop, after OTO_MAX_LOOKAHEAD samples of the past. */
    float input[OTO_MAX_LOOKAHEAD + OTO_HOP], envelopes[OTO_MAX_LOOKAHEAD + OTO_HOP];
} oto_limiter;

void oto_limiter_init(oto_limiter *limiter, int rate_hz, int lookahead, float ceiling);
/* From now on the ceiling holds between the samples too, with no more delay. */
void oto_limiter_hold_true_peaks(oto_limiter *limiter);
/* Takes samples [first, first + count) of a hop; `in` and `out` point at the hop's start. */
void oto_limiter_process(oto_limiter *limiter, const float *in, float *out, int first, int count);

/* Whether a peak met the ceiling within the last hold time. */
static inline bool oto_limiter_active(const oto_limiter *limiter) { return limiter->hold > 0; }
