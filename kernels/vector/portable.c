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

#include "routines.h"
OTO_TABLE(portable);
