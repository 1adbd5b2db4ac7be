/* One hop as the Kalman canceller's parts see it: whitened, weighted by band, and scaled so that
 * the noise has unit variance. */
#pragma once
#include "../vector/vector.h"

typedef struct {
    int states;
    const float *path; /* the estimate, last tap first */
    float path_energy;
    float regressor[OTO_MAX_STATES + OTO_HOP]; /* regressor[i ...] lines up with it for sample i */
    float feedback[OTO_HOP];                   /* as the estimate predicts it */
    float errors[OTO_HOP];
    float gradient[OTO_MAX_STATES]; /* the errors' correlation with the regressor */
    float regressor_power;
    float gain, tonality, steady;
} oto_observation;
