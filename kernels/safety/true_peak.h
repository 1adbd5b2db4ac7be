/* Estimates how high a signal rises between its samples, from only a few samples of its future. */
#pragma once
#include "../dsp/common.h"

enum {
    OTO_PEAK_TAPS = 16,
    OTO_PEAK_PHASES = 8,
    OTO_MOST_OVERSHOOT = 3 /* a true peak over the largest sample near it */
};

typedef struct {
    int delay; /* the estimate is for the interval that starts this many samples ago */
    float margin, near_nyquist;
    /* Newest tap first. Phase 0 would be the sample itself, so the margin's filter has its place.
     */
    float taps[OTO_PEAK_TAPS][OTO_PEAK_PHASES];
} oto_true_peak;

void oto_true_peak_init(oto_true_peak *peak, int lookahead);
/* Once a sample. `newest` has OTO_PEAK_TAPS - 1 samples before it. */
float oto_true_peak_next(oto_true_peak *peak, const float *newest);
