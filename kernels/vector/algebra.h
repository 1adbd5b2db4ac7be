/* Correlations and matrix products. Each keeps about eight sums in flight, which is what it takes
 * to hide the latency of a multiply-add. */

#if defined(__GNUC__) && !defined(OTO_ROLLED) /* the sanitizers take minutes over unrolled code */
#define UNROLLED _Pragma("GCC unroll 32")
#define INLINED ROUTINE __attribute__((always_inline)) /* its counts must become constants */
#else
#define UNROLLED
#define INLINED ROUTINE
#endif

enum {
    HOP_VECS = OTO_HOP / LANES,
    ABREAST = HOP_VECS == 1 ? 8 : 4 /* hop-wide sums that are worked on together */
};

enum { WIDE = 4 * OTO_HOP, WIDE_VECS = WIDE / LANES };

/* Unaligned loads are the bottleneck, and taps that lie LANES apart need the same vectors of the
 * signal, so each is loaded once for `groups` taps. */
INLINED void add_taps(vec *sums, int vecs, const float *kernel, const float *signal, int groups) {
    UNROLLED
    for (int v = 0; v < vecs + groups - 1; v++) {
        const vec x = vec_load(signal + v * LANES);
        UNROLLED
        for (int g = 0; g < groups; g++)
            if (v - g >= 0 && v - g < vecs)
                sums[v - g] = vec_fma(vec_splat(kernel[g * LANES]), x, sums[v - g]);
    }
}

/* `vecs` vectors of the result. Neighbouring taps go to separate sets of sums. */
INLINED void correlate_part(float *out, int vecs, const float *kernel, int length,
                            const float *signal) {
    const int sets = vecs <= 2 ? 4 : vecs <= 4 ? 2 : 1;
    vec sums[4][WIDE_VECS];
    for (int s = 0; s < sets; s++)
        for (int v = 0; v < vecs; v++)
            sums[s][v] = vec_splat(0);
    int k = 0;
    UNROLLED
    for (int groups = 4; groups > 1; groups /= 2)
        for (; vecs > 1 && k + groups * LANES <= length; k += groups * LANES)
            for (int first = k; first < k + LANES; first += sets) {
                UNROLLED
                for (int s = 0; s < sets; s++)
                    add_taps(sums[s], vecs, kernel + first + s, signal + first + s, groups);
            }
    for (; k + sets <= length; k += sets) {
        UNROLLED
        for (int s = 0; s < sets; s++)
            add_taps(sums[s], vecs, kernel + k + s, signal + k + s, 1);
    }
    for (; k < length; k++)
        add_taps(sums[0], vecs, kernel + k, signal + k, 1);
    for (int v = 0; v < vecs; v++) {
        for (int s = 1; s < sets; s++)
            sums[0][v] = vec_add(sums[0][v], sums[s][v]);
        vec_store(out + v * LANES, sums[0][v]);
    }
}

ROUTINE void correlate_hop(float *out, const float *kernel, int length, const float *signal) {
    correlate_part(out, HOP_VECS, kernel, length, signal);
}

ROUTINE void correlate(float *out, int hops, const float *kernel, int length, const float *signal) {
    for (; hops >= WIDE; hops -= WIDE, out += WIDE, signal += WIDE)
        correlate_part(out, WIDE_VECS, kernel, length, signal);
    if (hops == 3 * OTO_HOP)
        correlate_part(out, 3 * HOP_VECS, kernel, length, signal);
    else if (hops == 2 * OTO_HOP)
        correlate_part(out, 2 * HOP_VECS, kernel, length, signal);
    else if (hops == OTO_HOP)
        correlate_hop(out, kernel, length, signal);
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
