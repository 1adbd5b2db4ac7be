/* The Kalman filter's matrix work. The covariance P is states × states, but only the hop-sized
 * blocks on and below its diagonal are kept, and every change to a diagonal block is symmetric bit
 * for bit. So P stays symmetric however long it runs. */

/* For S = L Lᵀ, writes L⁻ᵀ. S is the identity plus something positive, so no pivot is under 1. */
ROUTINE bool inverse_factor(float inverse[OTO_HOP][OTO_HOP], float s[OTO_HOP][OTO_HOP]) {
    _Alignas(64) float rows[OTO_HOP][OTO_HOP] = {{0}};
    float scales[OTO_HOP];
    for (int i = 0; i < OTO_HOP; i++)
        rows[i][i] = 1;
    for (int i = 0; i < OTO_HOP; i++) {
        const float pivot = s[i][i];
        if (!(pivot > 0.5f && pivot < 1e30f))
            return false;
        const float reciprocal = scales[i] = 1 / pivot;
        for (int k = i + 1; k < OTO_HOP; k++) {
            const float factor = -s[i][k] * reciprocal;
            add_scaled(s[k], s[i], factor, OTO_HOP);
            add_scaled(rows[k], rows[i], factor, OTO_HOP);
        }
    }
    for (int i = 0; i < OTO_HOP; i++)
        scales[i] = sqrtf(scales[i]);
    for (int k = 0; k < OTO_HOP; k++)
        for (int i = 0; i < OTO_HOP; i++)
            inverse[k][i] = rows[i][k] * scales[i];
    return true;
}

/* With X[m][i] = regressor[m + i]:  S = XᵀPX + I = L Lᵀ,  G = P X L⁻ᵀ,  mean += G L⁻¹ errors,
 * P −= G Gᵀ. */
ROUTINE float observe(float *mean, float *covariance, int states, const float *regressor,
                      const float *errors, bool twice) {
    enum { H = OTO_HOP };
    _Alignas(64) float px[OTO_MAX_STATES * H], g[OTO_MAX_STATES * H];
    _Alignas(64) float s[H][H] = {{0}}, inverse[H][H], innovations[H] = {0};
    oto_clear(px, states * H);
    for (int at = 0; at < states; at += H) {
        const int next = at + H;
        multiply_add(px + at * H, H, (matrix){covariance + at * states, states, 1}, regressor, 1, H,
                     next);
        if (next < states)
            multiply_add(px + at * H, H, (matrix){covariance + next * states + at, 1, states},
                         regressor + next, 1, H, states - next);
    }
    for (int i = 0; i < H; i++)
        s[i][i] = 1;
    multiply_add(s[0], H, (matrix){regressor, 1, 1}, px, H, H, states);
    float load = 0;
    for (int i = 0; i < H; i++)
        load += s[i][i] - 1;
    const float steps = twice && load < OTO_LIGHT_LOAD ? 2 : 1;
    if (!inverse_factor(inverse, s))
        return NAN;
    oto_clear(g, states * H);
    multiply_add(g, H, (matrix){px, H, 1}, inverse[0], H, states, H);
    for (int i = 0; i < H; i++)
        add_scaled(innovations, inverse[i], errors[i], H);

    for (int at = 0; at < states; at += H) {
        _Alignas(64) float minus_gt[H][H];
        for (int k = 0; k < H; k++)
            for (int i = 0; i < H; i++)
                minus_gt[k][i] = -steps * g[(at + i) * H + k];
        multiply_add(covariance + at * states + at, states, (matrix){g + at * H, H, 1}, minus_gt[0],
                     H, states - at, H);
        float step[H] = {0}; /* summed apart, or the mean would round the small terms away */
        for (int k = 0; k < H; k++)
            add_scaled(step, minus_gt[k], innovations[k], H);
        add_scaled(mean + at, step, -1 / steps, H);
    }
    return load;
}

ROUTINE void descend(float *mean, const float *covariance, int states, const float *gradient) {
    float step[OTO_MAX_STATES];
    for (int i = 0; i < states; i++)
        step[i] = dot(covariance + i * states, gradient, oto_whole_hops(i + 1));
    for (int at = 0; at < states; at += OTO_HOP) { /* the part above the diagonal, by symmetry */
        vec sums[2][HOP_VECS];
        for (int v = 0; v < HOP_VECS; v++) {
            sums[0][v] = vec_load(step + at + v * LANES);
            sums[1][v] = vec_splat(0);
        }
        for (int i = at + OTO_HOP; i < states; i += 2)
            for (int r = 0; r < 2; r++)
                for (int v = 0; v < HOP_VECS; v++)
                    sums[r][v] = vec_fma(vec_splat(gradient[i + r]),
                                         vec_load(covariance + (i + r) * states + at + v * LANES),
                                         sums[r][v]);
        for (int v = 0; v < HOP_VECS; v++)
            vec_store(mean + at + v * LANES,
                      vec_add(vec_load(mean + at + v * LANES), vec_add(sums[0][v], sums[1][v])));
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
        const int kept = oto_whole_hops(i + 1), needed = oto_min_int(kept + OTO_HOP, states);
        const vec echoed = vec_splat(d.echoed[i]), decay = vec_splat(d.echo_decay);
        for (int j = 0; j < needed; j += LANES)
            vec_store(echoes + j, vec_fma(echoed, vec_load(d.echoed + j),
                                          vec_mul(decay, vec_load(echoes + j))));
        const vec trend = vec_splat(d.trend[i]);
        const vec deviations[2] = {vec_splat(d.deviations[0][i]), vec_splat(d.deviations[1][i])};
        for (int j = 0; j < kept; j += LANES) {
            vec sum = vec_fma(trend, vec_load(d.trend + j), vec_load(echoes + j));
            for (int kind = 0; kind < 2; kind++)
                sum = vec_fma(vec_mul(deviations[kind], vec_load(d.deviations[kind] + j)),
                              vec_load(d.correlations[kind] + states + j - i), sum);
            vec_store(row + j, vec_add(sum, vec_load(row + j)));
        }
    }
}
