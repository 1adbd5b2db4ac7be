/* The Kalman filter's matrix work. Every change to the covariance P is symmetric bit for bit, so P
 * stays symmetric however long it runs. P is gone through in strips of one vector's width. */

INLINED void downdate_strip(float *strip, int states, int column, const oto_taps *factors,
                            int rank) {
    vec negated[OTO_MAX_RANK];
    for (int k = 0; k < rank; k++)
        negated[k] = vec_mul(vec_splat(-1), vec_load(factors[k] + column));
    for (int i = 0; i < states; i += 4) {
        UNROLLED
        for (int r = i; r < i + 4; r++) {
            vec sum = vec_load(strip + r * states);
            for (int k = 0; k < rank; k++)
                sum = vec_fma(vec_splat(factors[k][r]), negated[k], sum);
            vec_store(strip + r * states, sum);
        }
    }
}

INLINED void multiply_strip(const float *strip, int states, int column, const oto_taps *in,
                            oto_taps *out, int count) {
    const int sets = count <= 2 ? 4 : count <= 5 ? 2 : 1;
    vec sums[4][OTO_MAX_PRODUCTS];
    for (int s = 0; s < sets; s++)
        for (int k = 0; k < count; k++)
            sums[s][k] = vec_splat(0);
    for (int i = 0; i < states; i += sets) {
        UNROLLED
        for (int s = 0; s < sets; s++) {
            const vec row = vec_load(strip + (i + s) * states);
            for (int k = 0; k < count; k++)
                sums[s][k] = vec_fma(vec_splat(in[k][i + s]), row, sums[s][k]);
        }
    }
    for (int k = 0; k < count; k++) {
        for (int s = 1; s < sets; s++)
            sums[0][k] = vec_add(sums[0][k], sums[s][k]);
        vec_store(out[k] + column, sums[0][k]);
    }
}

ROUTINE void sweep(float *covariance, int states, const oto_taps *factors, int rank,
                   const oto_taps *in, oto_taps *out, int count) {
    for (int column = 0; column < states; column += LANES) {
        UNROLLED
        for (int n = 1; n <= OTO_MAX_RANK; n++)
            if (n == rank)
                downdate_strip(covariance + column, states, column, factors, n);
        UNROLLED
        for (int n = 1; n <= OTO_MAX_PRODUCTS; n++)
            if (n == count)
                multiply_strip(covariance + column, states, column, in, out, n);
    }
}

/* The echoes' covariance, the sum over s of decay^s e[i + s] e[j + s], is a recursion along each
 * diagonal. */
ROUTINE void add_drift(float *covariance, int states, const oto_drift *drift) {
    float diagonals[2 * OTO_MAX_STATES];
    oto_clear(diagonals, 2 * states);
    const oto_drift d = *drift;
    for (int i = states - 1; i >= 0; i--) {
        float *echoes = diagonals + states - i, *row = covariance + i * states;
        const vec echoed = vec_splat(d.echoed[i]), decay = vec_splat(d.echo_decay);
        for (int j = 0; j < states; j += LANES)
            vec_store(echoes + j, vec_fma(echoed, vec_load(d.echoed + j),
                                          vec_mul(decay, vec_load(echoes + j))));
        const vec trend = vec_splat(d.trend[i]);
        const vec deviations[2] = {vec_splat(d.deviations[0][i]), vec_splat(d.deviations[1][i])};
        for (int j = 0; j < states; j += LANES) {
            vec sum = vec_fma(trend, vec_load(d.trend + j), vec_load(echoes + j));
            for (int kind = 0; kind < 2; kind++)
                sum = vec_fma(vec_mul(deviations[kind], vec_load(d.deviations[kind] + j)),
                              vec_load(d.correlations[kind] + states + j - i), sum);
            vec_store(row + j, vec_add(sum, vec_load(row + j)));
        }
    }
}
