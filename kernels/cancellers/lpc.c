#include "lpc.h"

void oto_lpc_init(oto_lpc *lpc, double length, double skew, float floor) {
    lpc->length = oto_min_int(oto_whole_hops((int)length), OTO_MAX_LPC_WINDOW);
    lpc->floor = floor;
    for (int i = 0; i < lpc->length; i++)
        lpc->window[i] = (float)sin(OTO_PI * pow((i + 0.5) / lpc->length, skew));
}

void oto_lpc_fit(const oto_lpc *lpc, const oto_vector *vector, const float *end, int order,
                 float *whitener) {
    const int length = lpc->length, count = oto_whole_hops(order + 1);
    float windowed[OTO_MAX_LPC_WINDOW + OTO_MAX_LPC_ORDER + 1], lags[OTO_MAX_LPC_ORDER + 1];
    for (int i = 0; i < length; i++)
        windowed[i] = lpc->window[i] * end[i - length];
    oto_clear(windowed + length, count);
    vector->correlate(lags, count, windowed, length, windowed);
    lags[0] += lags[0] * lpc->floor + 1e-30f;
    vector->predictor(whitener, lags, order);
}
