/* Correlations and matrix products. Each keeps about eight sums in flight, which is what it takes
 * to hide the latency of a multiply-add. */

#ifdef __GNUC__
#define UNROLLED _Pragma("GCC unroll 32")
#else
#define UNROLLED
#endif

enum {
    HOP_VECS = OTO_HOP / LANES,
    ABREAST = HOP_VECS == 1 ? 8 : 4 /* hop-wide sums that are worked on together */
};

enum { WIDE = 4 * OTO_HOP, WIDE_VECS = WIDE / LANES };

/* Adds `groups` × LANES taps. Unaligned loads are the bottleneck, and taps that lie LANES apart
 * need the same vectors of the signal, so each is loaded once for all of them. */
ROUTINE void add_taps(vec sums[WIDE_VECS], const float *kernel, const float *signal, int groups) {
    for (int k = 0; k < LANES; k++) {
        UNROLLED
        for (int v = 0; v < WIDE_VECS + groups - 1; v++) {
            const vec x = vec_load(signal + k + v * LANES);
            for (int g = 0; g < groups; g++)
                if (v - g >= 0 && v - g < WIDE_VECS)
                    sums[v - g] = vec_fma(vec_splat(kernel[k + g * LANES]), x, sums[v - g]);
        }
    }
}

ROUTINE void correlate_wide(float *out, const float *kernel, int length, const float *signal) {
    vec sums[WIDE_VECS];
    for (int v = 0; v < WIDE_VECS; v++)
        sums[v] = vec_splat(0);
    int k = 0;
    for (; k + 4 * LANES <= length; k += 4 * LANES)
        add_taps(sums, kernel + k, signal + k, 4);
    for (; k + 2 * LANES <= length; k += 2 * LANES)
        add_taps(sums, kernel + k, signal + k, 2);
    for (; k < length; k++)
        for (int v = 0; v < WIDE_VECS; v++)
            sums[v] = vec_fma(vec_splat(kernel[k]), vec_load(signal + k + v * LANES), sums[v]);
    for (int v = 0; v < WIDE_VECS; v++)
        vec_store(out + v * LANES, sums[v]);
}

ROUTINE void correlate_hop(float *out, const float *kernel, int length, const float *signal) {
    vec sums[4][HOP_VECS];
    for (int j = 0; j < 4; j++)
        for (int v = 0; v < HOP_VECS; v++)
            sums[j][v] = vec_splat(0);
    int k = 0;
    for (; k + 4 * LANES <= length; k += 4 * LANES) /* shares its loads as add_taps does */
        for (int first = k; first < k + LANES; first++)
            for (int j = 0; j < 4; j++)
                for (int v = 0; v < HOP_VECS; v++)
                    sums[j][v] = vec_fma(vec_splat(kernel[first + j * LANES]),
                                         vec_load(signal + first + (j + v) * LANES), sums[j][v]);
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
    for (; i + WIDE <= hops; i += WIDE)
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
