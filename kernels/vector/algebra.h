/* Correlations and matrix products. Each keeps about eight sums in flight, which is what it takes
 * to hide the latency of a multiply-add. */

enum {
    HOP_VECS = OTO_HOP / LANES,
    ABREAST = HOP_VECS == 1 ? 8 : 4 /* hop-wide sums that are worked on together */
};

ROUTINE void correlate_wide(float *out, const float *kernel, int length, const float *signal) {
    enum { VECS = 4 * HOP_VECS };
    vec sums[VECS];
    for (int v = 0; v < VECS; v++)
        sums[v] = vec_splat(0);
    for (int k = 0; k < length; k++) {
        vec tap = vec_splat(kernel[k]);
        for (int v = 0; v < VECS; v++)
            sums[v] = vec_fma(tap, vec_load(signal + k + v * LANES), sums[v]);
    }
    for (int v = 0; v < VECS; v++)
        vec_store(out + v * LANES, sums[v]);
}

ROUTINE void correlate_hop(float *out, const float *kernel, int length, const float *signal) {
    vec sums[4][HOP_VECS];
    for (int j = 0; j < 4; j++)
        for (int v = 0; v < HOP_VECS; v++)
            sums[j][v] = vec_splat(0);
    int k = 0;
    for (; k + 4 <= length; k += 4)
        for (int j = 0; j < 4; j++)
            for (int v = 0; v < HOP_VECS; v++)
                sums[j][v] = vec_fma(vec_splat(kernel[k + j]), vec_load(signal + k + j + v * LANES),
                                     sums[j][v]);
    for (; k < length; k++)
        for (int v = 0; v < HOP_VECS; v++)
            sums[0][v] =
                vec_fma(vec_splat(kernel[k]), vec_load(signal + k + v * LANES), sums[0][v]);
    for (int v = 0; v < HOP_VECS; v++)
        vec_store(out + v * LANES,
                  vec_add(vec_add(sums[0][v], sums[1][v]), vec_add(sums[2][v], sums[3][v])));
}

ROUTINE void correlate(float *out, int hops, const float *kernel, int length, const float *signal) {
    int i = 0;
    for (; i + 4 * OTO_HOP <= hops; i += 4 * OTO_HOP)
        correlate_wide(out + i, kernel, length, signal + i);
    for (; i < hops; i += OTO_HOP)
        correlate_hop(out + i, kernel, length, signal + i);
}

ROUTINE float hop_total(const vec sums[HOP_VECS]) {
    vec sum = sums[0];
    for (int v = 1; v < HOP_VECS; v++)
        sum = vec_add(sum, sums[v]);
    return vec_total(sum);
}

ROUTINE float dot(const float *a, const float *b, int hops) {
    vec sums[HOP_VECS];
    for (int v = 0; v < HOP_VECS; v++)
        sums[v] = vec_splat(0);
    for (int i = 0; i < hops; i += OTO_HOP)
        for (int v = 0; v < HOP_VECS; v++)
            sums[v] = vec_fma(vec_load(a + i + v * LANES), vec_load(b + i + v * LANES), sums[v]);
    return hop_total(sums);
}

ROUTINE float total(const float *x, int hops) {
    vec sums[HOP_VECS];
    for (int v = 0; v < HOP_VECS; v++)
        sums[v] = vec_splat(0);
    for (int i = 0; i < hops; i += OTO_HOP)
        for (int v = 0; v < HOP_VECS; v++)
            sums[v] = vec_add(vec_load(x + i + v * LANES), sums[v]);
    return hop_total(sums);
}

ROUTINE void add_scaled(float *out, const float *x, float scale, int hops) {
    for (int i = 0; i < hops; i += LANES)
        vec_store(out + i, vec_fma(vec_splat(scale), vec_load(x + i), vec_load(out + i)));
}

/* Element (row, column) is at[row * down + column * across]. */
typedef struct {
    const float *at;
    ptrdiff_t down, across;
} matrix;

/* out[rows][OTO_HOP] += a[rows][depth] * b[depth][OTO_HOP], with `rows` in whole hops. */
ROUTINE void multiply_add(float *out, int out_down, matrix a, const float *b, int b_down, int rows,
                          int depth) {
    for (int row = 0; row < rows; row += ABREAST, out += ABREAST * out_down) {
        vec sums[ABREAST][HOP_VECS];
        for (int r = 0; r < ABREAST; r++)
            for (int v = 0; v < HOP_VECS; v++)
                sums[r][v] = vec_load(out + r * out_down + v * LANES);
        const float *left = a.at + row * a.down, *right = b;
        for (int k = 0; k < depth; k++, left += a.across, right += b_down)
            for (int r = 0; r < ABREAST; r++)
                for (int v = 0; v < HOP_VECS; v++)
                    sums[r][v] = vec_fma(vec_splat(left[r * a.down]), vec_load(right + v * LANES),
                                         sums[r][v]);
        for (int r = 0; r < ABREAST; r++)
            for (int v = 0; v < HOP_VECS; v++)
                vec_store(out + r * out_down + v * LANES, sums[r][v]);
    }
}
