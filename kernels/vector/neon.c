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

#include "routines.h"
OTO_TABLE(neon);
#endif
