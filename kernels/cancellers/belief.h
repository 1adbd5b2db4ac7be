/* What the Kalman canceller believes of the path: a mean and a covariance, last tap first, and the
 * shapes in which it expects the path to start and to drift. */
#pragma once
#include "change.h"
#include "weighting.h"

typedef struct {
    const oto_vector *vector;
    int states;
    float hop_s, taps_per_ms;
    float *covariance;                                        /* states × states */
    _Alignas(64) float mean[OTO_MAX_STATES + OTO_MAX_STATES]; /* followed by zeros */
    float settled[OTO_MAX_STATES];                            /* the mean of about a second ago */
    float prior[OTO_MAX_STATES];     /* each tap's variance in a cold start, at unit gain */
    float shelf[2 * OTO_MAX_STATES]; /* the autocorrelation of any path; lag 0 is at `states` */
    float taper[OTO_MAX_STATES];
    float age_s, undrifted_s;
} oto_belief;

void oto_belief_init(oto_belief *belief, const oto_vector *vector, int rate_hz, int states,
                     int lead, float *covariance);
/* Adds `share` of a cold start's uncertainty to what `change` has found. */
void oto_belief_doubt(const oto_belief *belief, oto_change *change, float gain, float share);
/* Once a hop: takes what `change` has found if that is urgent, or if this hop has time to spare. */
void oto_belief_drift(oto_belief *belief, oto_change *change, float gain, bool spare_time);
/* OTO_BAND_LAGS lags of the autocorrelation of the mean, and of its expected error. */
void oto_belief_lags(const oto_belief *belief, float *path_lags, float *doubt_lags);
/* The mean times `trust`, with each tap shrunk as far as it is lost in its own uncertainty. */
void oto_belief_shrink(const oto_belief *belief, float trust, float *filter);
