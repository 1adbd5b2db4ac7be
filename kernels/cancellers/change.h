/* Notices that a path has changed, and says how much the Kalman filter should forget.
 *
 * While the estimate is right, the errors correlate with the regressor only by chance. Each test
 * sums that correlation over its own time, and compares the sum's energy with what chance gives. */
#pragma once
#include "observation.h"

enum { OTO_ECHO_TESTS = 3, OTO_TAP_TESTS = 2 };

typedef struct {
    oto_taps sums;
    float chance; /* the variance of a sum */
    float slope;  /* how a sum grows with the error of the estimate */
} oto_change_test;

/* Variance that the covariance has yet to take. */
typedef struct {
    float like_path;   /* as a share of the path, for the path through a short filter */
    float like_prior;  /* as a share of a cold start's */
    float along_trend; /* as a share of the path, along the way that it has lately moved */
    oto_taps by_tap;   /* for any other change */
    float elapsed_s;
    bool urgent;
} oto_process_noise;

typedef struct {
    const oto_vector *vector;
    float hop_s, age_s;
    float echo_weights[OTO_HOP], tap_window[2 * OTO_HOP];
    oto_change_test echo_tests[OTO_ECHO_TESTS], tap_tests[OTO_TAP_TESTS];
    oto_taps last, settled; /* the estimate a hop ago, and about a second ago */
    oto_taps velocity;      /* its mean step in a hop */
    float jitter;           /* the energy by which the steps differ from that */

    float momentum; /* the share of the velocity to add to the estimate in this hop */
    oto_process_noise noise;
    float jump; /* what the quickest test sees just now, as a share of the path's energy */
} oto_change;

/* `path` is the first estimate. One that was `saved` is doubted far less than a cold start's. */
void oto_change_init(oto_change *change, const oto_vector *vector, int rate_hz, const float *path,
                     int states, bool saved);
void oto_change_listen(oto_change *change, const oto_observation *seen);
/* The process noise along the trend, as the one direction's deviation. Once for each drift. */
void oto_change_trend(oto_change *change, const float *path, int states, float *trend);
