/* Runs the Kalman filter's core alone, on signals that are already white and of unit noise. */
#include "cancellers/covariance.h"

bool run(float *matrix, int states, float *path, const float *regressor, const float *heard,
         int length) {
    static oto_covariance covariance;
    const oto_vector *vector = &oto_portable;
    covariance = (oto_covariance){0};
    oto_covariance_init(&covariance, vector, 16000, states, 0, matrix);
    for (int at = 0; at < length; at += OTO_HOP) {
        oto_taps vectors[OTO_MAX_PRODUCTS];
        float errors[OTO_HOP];
        vector->correlate(errors, OTO_HOP, path, states, regressor + at);
        for (int i = 0; i < OTO_HOP; i++)
            errors[i] = heard[at + i] - errors[i];
        vector->correlate(vectors[0], states, errors, OTO_HOP, regressor + at);
        if (!oto_covariance_observe(&covariance, regressor + at, vectors, &path, 1, OTO_MAX_RANK))
            return false;
    }
    return true;
}
