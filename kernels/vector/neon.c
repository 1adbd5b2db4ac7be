#include "vector.h"

#ifdef OTO_NEON
#include <arm_neon.h>

#define LANES 4
#define ROUTINE static inline
typedef float32x4_t vec;
#define vec_load vld1q_f32
#define vec_store vst1q_f32
#define vec_splat vdupq_n_f32
#define vec_add vaddq_f32
#define vec_mul vmulq_f32
#define vec_div vdivq_f32
#define vec_max vmaxq_f32
#define vec_fma(a, b, c) vfmaq_f32(c, a, b)
#define vec_total vaddvq_f32

typedef int32x4_t pair_sums;
ROUTINE pair_sums pairs_fma(const int16_t *pair, const int16_t *pairs, pair_sums sums) {
    const int16x4x2_t apart = vld2_s16(pairs);
    return vmlal_n_s16(vmlal_n_s16(sums, apart.val[0], pair[0]), apart.val[1], pair[1]);
}

typedef int16x8_t q15_sums;
#define q15_fma(weight, row, sums) vaddq_s16(sums, vqrdmulhq_n_s16(vld1q_s16(row), weight))

#include "routines.h"
OTO_TABLE(neon);
#endif
