/* The proportionate rules of Lee, Rao and Garudadri (EUSIPCO 2017), equations 5 to 8 and 18 to 19.
 * Equation 8 takes (1 − α)/2 as equation 7 does, so that its shares too average 1. */
#include "elementary.h"

/* `weights` is padded at the front to whole hops, and the padding gets no share. */
ROUTINE void proportion(float *restrict shares, const float *restrict weights,
                        const oto_lms_settings *settings) {
    const int count = oto_whole_hops(settings->taps), padding = count - settings->taps;
    const float c = settings->c, power = 2 - settings->p, beta = settings->beta;
    const oto_rule rule = settings->rule;
    float even = 0; /* the part of every share that does not depend on its tap */

    if (rule == OTO_NLMS || (rule == OTO_SLMS && power == 0)) {
        even = 1;
        oto_clear(shares, count);
    } else if (rule == OTO_SLMS && power == 0.5f) {
        for (int i = 0; i < count; i++)
            shares[i] = sqrtf(fabsf(weights[i]) + c);
    } else if (rule == OTO_SLMS) {
        for (int i = 0; i < count; i++)
            shares[i] = fast_exp2(power * fast_log2(fabsf(weights[i]) + c));
    } else if (rule == OTO_PNLMS) {
        float largest = 0;
        for (int i = 0; i < count; i++)
            largest = oto_max(fabsf(weights[i]), largest);
        const float least = settings->floor * largest;
        for (int i = 0; i < count; i++)
            shares[i] = oto_max(fabsf(weights[i]), least);
    } else {
        even = (1 - settings->alpha) / 2;
        for (int i = 0; i < count; i++)
            shares[i] = fabsf(weights[i]);
        if (rule == OTO_IPNLMS_L0) {
            for (int i = 0; i < count; i++)
                shares[i] = oto_min(beta * shares[i], 60);
            for (int i = 0; i < count;
                 i++) { /* near 0, the subtraction would leave only rounding */
                const float x = shares[i], large = 1 - fast_exp2(-1.44269504f * x);
                shares[i] = x < 0.01f ? x * (1 - x / 2) : large;
            }
        }
    }
    oto_clear(shares, padding);
    float sum = total(shares, count), scale = 0;
    if (sum > 1e-30f)
        scale = (1 - even) * (float)settings->taps / sum;
    else
        even = 1; /* a filter of zeros has no proportions yet */
    for (int i = 0; i < count; i++)
        shares[i] = even + scale * shares[i];
    oto_clear(shares, padding);
}
