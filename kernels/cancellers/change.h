/* Notices that the path has changed, and says how much the Kalman filter should forget.
 *
 * While the estimate is right, the errors correlate with the regressor only by chance. Each test
 * sums that correlation over its own time, and compares the sum's energy with what chance gives. */
#pragma once
#include "observation.h"

enum { OTO_ECHO_TESTS = 3, OTO_TAP_TESTS = 2 };

typedef struct {
    float sums[OTO_MAX_STATES];
    float chance; /* the variance of a sum */
    float slope;  /* how a sum grows with the error of the estimate */
} oto_change_test;

typedef struct {
    const oto_vector *vector;
    float hop_s;
    float echo_weights[OTO_HOP], tap_window[2 * OTO_HOP];
    oto_change_test echo_tests[OTO_ECHO_TESTS], tap_tests[OTO_TAP_TESTS];

    /* Variance found and not yet taken: as a share of the path, for a change that is the path
     * through a short filter; and tap by tap, for any other. */
    float like_path, by_tap[OTO_MAX_STATES];
    bool urgent;
    float
        jump; /* the change that the quickest test sees just now, as a share of the path's energy */
} oto_change;

void oto_change_init(oto_change *change, const oto_vector *vector, int rate_hz);
void oto_change_listen(oto_change *change, const oto_observation *seen);
