/* Schur's recursion, with the step-up to filter taps folded in: both are the same lattice step.
 * Unlike Levinson's it needs no dot products, so it vectorises, and it is sound in float32.
 * After step m, entries up to m hold the two filters and the rest hold their correlations. */

ROUTINE void predictor(float *taps, const float *lags, int order) {
    enum { ROOM = OTO_MAX_LPC_ORDER + 1 };
    float forward[ROOM], sliding[2 * ROOM];
    const int width = (order + LANES) / LANES * LANES;
    float *backward = sliding + order, error = lags[0];
    oto_clear(sliding, order + width);
    oto_clear(forward, width);
    for (int lag = 1; lag <= order; lag++)
        forward[lag] = backward[lag] = lags[lag];
    forward[0] = backward[0] = 1;

    for (int m = 1; m <= order; m++) {
        float reflection = -forward[m] / error;
        if (!(fabsf(reflection) < 1))
            reflection = 0; /* silence, or rounding */
        error *= 1 - reflection * reflection;
        forward[m] = 0;
        backward--;
        const vec k = vec_splat(reflection);
        for (int i = 0; i < width; i += LANES) {
            const vec f = vec_load(forward + i), b = vec_load(backward + i);
            vec_store(forward + i, vec_fma(k, b, f));
            vec_store(backward + i, vec_fma(k, f, b));
        }
    }
    oto_copy(taps, backward, order + 1);
}
