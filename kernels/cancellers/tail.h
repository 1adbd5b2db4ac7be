/* The room's echoes, behind the taps that the Kalman filter models: a long average of the gradient,
 * subtracted only where it stands clear of its own noise.
 *
 * Correlations are quicker over several hops at once. So the taps are cut into OTO_TAIL_TURNS
 * sections, and in each hop one section does that many hops' work. */
#pragma once
#include "observation.h"
#include "window.h"

enum {
    OTO_TAIL_TURNS = 4,
    OTO_TAIL_BATCH = OTO_TAIL_TURNS * OTO_HOP,
    OTO_TAIL_PART = 64,
    OTO_MAX_TAIL = OTO_MAX_FILTER - OTO_MAX_STATES
};

typedef struct {
    const oto_vector *vector;
    int length; /* in whole parts for each section */
    float hop_s;
    float information, variance;     /* of each tap */
    float forgotten[OTO_TAIL_TURNS]; /* the share of an error that each recent hop corrects */
    float shares[OTO_MAX_TAIL / OTO_TAIL_PART], powers[OTO_MAX_TAIL / OTO_TAIL_PART];
    _Alignas(64) float echoes[OTO_TAIL_BATCH]; /* from this hop on; only this hop's are complete */
    float errors[OTO_TAIL_BATCH];              /* the latest, times their step */
    float taps[OTO_MAX_TAIL];                  /* last tap first */
    float feedback[OTO_MAX_STATES + OTO_HOP];  /* the past of the observation's */
    float regressor[OTO_MAX_TAIL + OTO_TAIL_BATCH + OTO_SLIDE];
    int regressor_start;
} oto_tail;

/* The length that holds so many taps. */
int oto_tail_length(int taps);
/* Starts from the taps that `filter` holds. */
void oto_tail_init(oto_tail *tail, const oto_vector *vector, int rate_hz, const float *filter,
                   int length);
/* Once a hop: fills `echoes`. `reference` lines up with the filter for the hop's first sample, and
 * is read up to OTO_TAIL_BATCH samples past the filter's end. */
void oto_tail_predict(oto_tail *tail, const float *filter, const float *reference, unsigned hop);
/* `doubt` is the loop power that the Kalman taps may still be missing. The tail learns, and
 * is subtracted, as far as there is `trust` in those. */
void oto_tail_adapt(oto_tail *tail, const oto_observation *seen, float doubt, float trust,
                    float *filter);
