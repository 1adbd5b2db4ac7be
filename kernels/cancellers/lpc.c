#include "lpc.h"

void oto_lpc_init(oto_lpc *lpc, double length, double skew, float floor) {
    lpc->length = oto_min_int(oto_whole_hops((int)length), OTO_MAX_LPC_WINDOW);
    lpc->floor = floor;
    for (int i = 0; i < lpc->length; i++)
        lpc->window[i] = (float)sin(OTO_PI * pow((i + 0.5) / lpc->length, skew));
}

void oto_lpc_window(const oto_lpc *lpc, const float *end, int order, float *frame) {
    const int length = lpc->length;
    for (int i = 0; i < length; i++)
        frame[i] = lpc->window[i] * end[i - length];
    oto_clear(frame + length, oto_whole_hops(order + 1));
}

void oto_lpc_solve(const oto_lpc *lpc, const oto_vector *vector, float *lags, int order,
                   float *whitener) {
    lags[0] += lags[0] * lpc->floor + 1e-30f;
    vector->predictor(whitener, lags, order);
}

void oto_lpc_fit(const oto_lpc *lpc, const oto_vector *vector, const float *end, int order,
                 float *whitener) {
    _Alignas(64) oto_lpc_frame frame;
    float lags[OTO_MAX_LPC_ORDER + 1];
    oto_lpc_window(lpc, end, order, frame);
    vector->correlate(lags, oto_whole_hops(order + 1), frame, lpc->length, frame);
    oto_lpc_solve(lpc, vector, lags, order, whitener);
}
