/* One hop at one microphone, as the Kalman canceller's parts see it: whitened, weighted by band,
 * and scaled so that the noise has unit variance. */
#pragma once
#include "../vector/vector.h"

static inline void oto_smooth(float *mean, float value, float weight) {
    *mean += oto_min(weight, 1) * (value - *mean);
}

typedef struct {
    int states;
    unsigned hop;
    const float *regressor; /* regressor[i ...] lines up with the path for sample i */
    float regressor_power;
    float gain, tonality, steady;

    const float *path; /* the estimate, last tap first, and followed by zeros */
    float path_energy;
    float chance; /* how far the errors may correlate with the regressor, over what white ones do */
    float share;  /* of the ear's drift at rest */
    float feedback[OTO_HOP]; /* as the estimate predicts it */
    float errors[OTO_HOP];
    float *gradient; /* the errors' correlation with the regressor */
} oto_observation;
