/* How much of the sound is steady tones, from 0 to 1. The whitener removes a lone tone so well that
 * little shows after it, yet what is left slowly draws the estimate towards cancelling that tone.
 */
#pragma once
#include "../vector/vector.h"

typedef struct {
    const oto_vector *vector;
    int lag;
    float kept;
    float correlation[OTO_HOP], power, past_power;
} oto_steadiness;

void oto_steadiness_init(oto_steadiness *steadiness, const oto_vector *vector, int rate_hz);
/* Takes a hop, with its past before it. */
float oto_steadiness_update(oto_steadiness *steadiness, const float *hop);
