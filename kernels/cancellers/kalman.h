/* The default canceller: a Kalman filter with a full covariance over the path's taps, updated once
 * a hop by the prediction-error method. docs/canceller.md explains the parts. kalman.c subtracts,
 * kalman_observe.c prepares each hop, and kalman_adapt.c learns from it.
 * Filters are stored last tap first, so filtering is correlation.
 *
 * An ear's microphones hear one receiver. They share the sound's model, and so the regressor and
 * the covariance; each has its own path. */
#pragma once
#include "covariance.h"
#include "distortion.h"
#include "evidence.h"
#include "ringing.h"
#include "steadiness.h"
#include "tail.h"
#include "whitener.h"

enum {
    EARLIER = 2 * OTO_HOP, /* samples that the weighting filter needs before a hop */
    MIC_MEMORY = OTO_HOP + EARLIER + OTO_WHITENER_REACH,
    REFERENCE_MEMORY = OTO_MAX_FILTER + OTO_HOP
};
/* The occasional jobs each have a hop of the cycle, so that no hop is much dearer than another.
 * They take the even hops, where the Kalman step waits if it can. */
enum {
    APPLY_WHITENER = 0,
    SHRINK = 2, /* and half a cycle later; one hop later for each microphone after the first */
    MEASURE_SPECTRA = 4,
    REWEIGH = 6,
    DRIFT = 8,
    MEASURE_SOUND = 12,
    SOLVE_WHITENER = 14,
    CYCLE = 16
};
typedef struct kalman kalman;

typedef struct {
    oto_canceller base;
    kalman *ear;
    const float *cancelled;                /* this hop's, with its past */
    float power, noise_power, error_power; /* as it is, whitened, and weighted too */
    float feedback[OTO_HOP];
    float direct[MIC_MEMORY]; /* the microphone less the room's echoes */
    oto_half_white half_white;
    oto_evidence evidence;
    oto_change change;
    oto_tail tail;
    _Alignas(64) float padded_path[OTO_HOP + 2 * OTO_MAX_STATES];
    oto_taps shares, dropped;     /* of the path: what is believed, and what tones may have faked */
    float filter[OTO_MAX_FILTER]; /* the tail, then the Kalman taps */
} microphone;

struct kalman {
    microphone front, *microphones[OTO_MAX_MICROPHONES];
    int count, leader; /* the leader's sound is the one modelled */
    const oto_vector *vector;
    oto_kalman_settings settings;
    float hop_s;
    int states, job, howls;
    unsigned next_hop;
    bool started;
    float path_lags[OTO_BAND_LAGS], doubt_lags[OTO_BAND_LAGS];
    oto_whitener whitener;
    oto_half_white half_white_reference;
    oto_weighting weighting;
    oto_steadiness steadiness;
    oto_ringing ringing;
    oto_distortion distortion;
    /* The reference as the receiver plays it, to this hop's end; and its last hop as driven. */
    float *reference_end, references[REFERENCE_MEMORY + OTO_SLIDE], drive[OTO_HOP];
    int reference_start;
    oto_covariance covariance;
    _Alignas(64) float matrix[];
};

static inline float *path_of(microphone *mic) { return mic->padded_path + OTO_HOP; }

/* Whitens and weights the hop that has just ended, and fills an observation for each microphone.
 * Those point into `regressor` and `gradients`. */
void oto_kalman_observe(kalman *self, const oto_span *span, float *regressor, oto_taps *gradients,
                        oto_observation *seen);
/* Once every microphone has had its hop. Returns false if the filter has diverged. */
bool oto_kalman_adapt(kalman *self, const oto_span *span);
