#include "lpc.h"

static const double WINDOW_S = 0.02;
static const double NOISE_FLOOR = 1e-4; /* bounds the whitener's depth to 40 dB */

void oto_lpc_init(oto_lpc *lpc, int rate_hz, int order) {
    lpc->order = order;
    lpc->window_length = oto_min_int(oto_whole_hops((int)(WINDOW_S * rate_hz)), OTO_MAX_LPC_WINDOW);
    for (int i = 0; i < lpc->window_length; i++)
        lpc->window[i] = (float)sin(OTO_PI * pow((i + 0.5) / lpc->window_length, 2));
}

void oto_lpc_fit(const oto_lpc *lpc, const oto_vector *vector, const float *end, float *whitener) {
    const int order = lpc->order, length = lpc->window_length, lags = oto_whole_hops(order + 1);
    float windowed[OTO_MAX_LPC_WINDOW + OTO_MAX_LPC_ORDER + 1], lagged[OTO_MAX_LPC_ORDER + 1];
    for (int i = 0; i < length; i++)
        windowed[i] = lpc->window[i] * end[i - length];
    oto_clear(windowed + length, lags);
    vector->correlate(lagged, lags, windowed, length, windowed);

    double taps[OTO_MAX_LPC_ORDER + 1] = {1}, error = lagged[0] * (1 + NOISE_FLOOR) + 1e-30;
    for (int m = 1; m <= order; m++) { /* Levinson and Durbin's recursion */
        double sum = 0;
        for (int i = 0; i < m; i++)
            sum += taps[i] * lagged[m - i];
        double reflection = -sum / error;
        for (int i = 0; i <= m / 2; i++) {
            double low = taps[i], high = taps[m - i];
            taps[i] = low + reflection * high;
            taps[m - i] = high + reflection * low;
        }
        error *= 1 - reflection * reflection;
    }
    for (int i = 0; i <= order; i++)
        whitener[i] = (float)taps[order - i];
}
