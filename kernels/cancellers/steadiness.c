/* The squared correlation of the sound's slope with itself, over a hop's worth of lags so far back
 * that a voice has moved on. */
#include "steadiness.h"

static const float LAG_S = 0.04f, MEMORY_S = 0.1f;

void oto_steadiness_init(oto_steadiness *steadiness, const oto_vector *vector, int rate_hz) {
    *steadiness = (oto_steadiness){.vector = vector,
                                   .lag = (int)(LAG_S * (float)rate_hz + 0.5f),
                                   .kept = 1 - OTO_HOP / (MEMORY_S * (float)rate_hz)};
}

float oto_steadiness_update(oto_steadiness *steadiness, const float *hop) {
    const float *past = hop - steadiness->lag, kept = steadiness->kept;
    float now[OTO_HOP], then[2 * OTO_HOP], products[OTO_HOP], shares[OTO_HOP];
    for (int i = 0; i < OTO_HOP; i++)
        now[i] = hop[i] - hop[i - 1];
    for (int i = 0; i < 2 * OTO_HOP; i++)
        then[i] = past[i] - past[i - 1];
    steadiness->vector->correlate(products, OTO_HOP, now, OTO_HOP, then);
    steadiness->power = kept * steadiness->power + oto_hop_dot(now, now);
    steadiness->past_power = kept * steadiness->past_power + oto_hop_dot(then, then);
    const float scale = 1 / (sqrtf(steadiness->power) * sqrtf(steadiness->past_power) + 1e-30f);
    for (int i = 0; i < OTO_HOP; i++) {
        steadiness->correlation[i] = kept * steadiness->correlation[i] + products[i];
        shares[i] = scale * steadiness->correlation[i];
    }
    return oto_min(2 * oto_hop_dot(shares, shares) / OTO_HOP, 1);
}
