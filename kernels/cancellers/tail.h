/* The room's echoes, behind the taps that the Kalman filter models: a long average of the gradient,
 * subtracted only where it stands clear of its own noise. */
#pragma once
#include "observation.h"

enum { OTO_TAIL_PART = 64, OTO_MAX_TAIL = OTO_MAX_FILTER - OTO_MAX_STATES };

typedef struct {
    const oto_vector *vector;
    int length; /* in whole parts */
    float hop_s;
    float information, variance; /* of each tap */
    float shares[OTO_MAX_TAIL / OTO_TAIL_PART];
    float taps[OTO_MAX_TAIL];                 /* last tap first */
    float feedback[OTO_MAX_STATES + OTO_HOP]; /* the past of the observation's */
    float regressor[OTO_MAX_TAIL + OTO_HOP];
} oto_tail;

/* Starts from the taps that `filter` holds. */
void oto_tail_init(oto_tail *tail, const oto_vector *vector, int rate_hz, const float *filter,
                   int length);
/* `doubt` is the loop power that the Kalman taps may still be missing. The tail learns, and
 * is subtracted, as far as there is `trust` in those. */
void oto_tail_adapt(oto_tail *tail, const oto_observation *seen, float doubt, float trust,
                    float *filter);
