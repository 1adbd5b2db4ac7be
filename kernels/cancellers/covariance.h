/* The covariance of the path's taps, which an ear's microphones share: how it starts, how it grows
 * as a path drifts, and how it shrinks with each hop. */
#pragma once
#include "change.h"
#include "weighting.h"

typedef struct {
    const oto_vector *vector;
    int states;
    float taps_per_ms, echo_decay;
    float *matrix; /* states × states */
    int rank;      /* of the downdate that the matrix has yet to take */
    float load;    /* what the taps' variance lately added to the noise's, over a hop */
    uint32_t random;
    bool deferred; /* the last hop, whose gradients wait here */
    oto_taps waiting[OTO_MAX_MICROPHONES];
    _Alignas(64) oto_taps factors[OTO_MAX_RANK];
    oto_taps prior;                  /* each tap's variance in a cold start, at unit gain */
    float shelf[2 * OTO_MAX_STATES]; /* the autocorrelation of any path; lag 0 is at `states` */
    oto_taps taper;
} oto_covariance;

void oto_covariance_init(oto_covariance *covariance, const oto_vector *vector, int rate_hz,
                         int states, int lead, float *matrix);
/* Adds the process noise that `change` has gathered for `path`, and clears it there. */
void oto_covariance_drift(oto_covariance *covariance, const float *path, oto_change *change,
                          float gain);
/* While the path rests, a hop changes so little that its step can wait for the next hop's. Returns
 * whether it has taken the gradients. */
bool oto_covariance_defer(oto_covariance *covariance, const oto_taps *gradients, int microphones);
/* The Kalman step. The first of `vectors` are the microphones' gradients, and the rest is working
 * room. `most_rank` bounds the work. Returns false if the covariance is no longer positive. */
bool oto_covariance_observe(oto_covariance *covariance, const float *regressor, oto_taps *vectors,
                            float *const *paths, int microphones, int most_rank);
/* OTO_BAND_LAGS lags of the autocorrelation of a path's expected error. */
void oto_covariance_lags(const oto_covariance *covariance, float *lags);
/* The share of each tap that stands clear of its own uncertainty. */
void oto_covariance_shrink(const oto_covariance *covariance, const float *path, float *shares);
