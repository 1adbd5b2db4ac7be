/* Plain C for any compiler. Tests also build it with 16 lanes, the shape of AVX-512. */
#include "vector.h"

#ifndef LANES
#define LANES 4
#endif
#define ROUTINE static inline

#ifdef __GNUC__
typedef float vec __attribute__((vector_size(LANES * sizeof(float))));
#define LANE(x, i) (x)[i]
#define LANEWISE(result, a, operator, b) result = a operator b
#else
typedef struct {
    float lane[LANES];
} vec;
#define LANE(x, i) (x).lane[i]
#define LANEWISE(result, a, operator, b)                                                           \
    for (int i = 0; i < LANES; i++)                                                                \
    LANE(result, i) = LANE(a, i) operator LANE(b, i)
#endif

ROUTINE vec vec_load(const float *from) {
    vec x;
    memcpy(&x, from, sizeof x);
    return x;
}

ROUTINE void vec_store(float *to, vec x) { memcpy(to, &x, sizeof x); }

ROUTINE vec vec_splat(float value) {
    float lanes[LANES];
    for (int i = 0; i < LANES; i++)
        lanes[i] = value;
    return vec_load(lanes);
}

ROUTINE vec vec_add(vec a, vec b) {
    LANEWISE(a, a, +, b);
    return a;
}

ROUTINE vec vec_mul(vec a, vec b) {
    LANEWISE(a, a, *, b);
    return a;
}

ROUTINE vec vec_div(vec a, vec b) {
    LANEWISE(a, a, /, b);
    return a;
}

ROUTINE vec vec_max(vec a, vec b) {
    for (int i = 0; i < LANES; i++)
        LANE(a, i) = oto_max(LANE(a, i), LANE(b, i));
    return a;
}

ROUTINE vec vec_fma(vec a, vec b, vec c) { return vec_add(vec_mul(a, b), c); }

ROUTINE float vec_total(vec x) {
    float sum = 0;
    for (int i = 0; i < LANES; i++)
        sum += LANE(x, i);
    return sum;
}

typedef struct {
    int32_t lane[LANES];
} pair_sums;

ROUTINE pair_sums pairs_fma(const int16_t *pair, const int16_t *pairs, pair_sums sums) {
    for (int i = 0; i < LANES; i++)
        sums.lane[i] += pair[0] * pairs[2 * i] + pair[1] * pairs[2 * i + 1];
    return sums;
}

typedef struct {
    int16_t lane[2 * LANES];
} q15_sums;

ROUTINE q15_sums q15_fma(int16_t weight, const int16_t *row, q15_sums sums) {
    for (int i = 0; i < 2 * LANES; i++)
        sums.lane[i] = (int16_t)(sums.lane[i] + ((weight * row[i] + (1 << 14)) >> 15));
    return sums;
}

#include "routines.h"
OTO_TABLE(portable);
