/* Hands out a target's offline routines, and builds the E-steps once more in double precision. */
#include "../vector/vector.h"

#define LANES 1
#define ROUTINE static inline
#define E_STEP_REAL double
typedef double vec;
#define vec_load(from) (*(from))
#define vec_store(to, x) (*(to) = (x))
#define vec_splat(x) (x)
#define vec_add(a, b) ((a) + (b))
#define vec_mul(a, b) ((a) * (b))
#define vec_div(a, b) ((a) / (b))
#define vec_fma(a, b, c) ((a) * (b) + (c))

#include "e_steps.h"

const oto_offline *oto_offline_routines(const oto_vector *vector) { return &vector->offline; }

const oto_e_steps *oto_double_e_steps(void) {
    static const oto_e_steps steps = {infer_sources, smooth_filters};
    return &steps;
}

/* In strips that stay in the cache. */
void oto_mirror(float *matrix, int size, int stride) {
    for (int top = 0; top < size; top += OTO_HOP)
        for (int column = (top / OTO_GRAM_BLOCK + 1) * OTO_GRAM_BLOCK; column < size; column++)
            for (int row = top; row < top + OTO_HOP; row++)
                matrix[(size_t)column * stride + row] = matrix[(size_t)row * stride + column];
}
