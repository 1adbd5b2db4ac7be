#include "vector.h"

#ifdef OTO_X86
#include <immintrin.h>

#define LANES 8
#define ROUTINE static inline OTO_NEEDS("avx2,fma")
typedef __m256 vec;
#define vec_load _mm256_loadu_ps
#define vec_store _mm256_storeu_ps
#define vec_splat _mm256_set1_ps
#define vec_add _mm256_add_ps
#define vec_mul _mm256_mul_ps
#define vec_div _mm256_div_ps
#define vec_max _mm256_max_ps
#define vec_fma _mm256_fmadd_ps

ROUTINE float vec_total(vec x) {
    __m128 half = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_add_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_add_ss(half, _mm_movehdup_ps(half)));
}

typedef __m256i pair_sums;
ROUTINE pair_sums pairs_fma(const int16_t *pair, const int16_t *pairs, pair_sums sums) {
    const __m256i both = _mm256_set1_epi32(oto_pair_bits(pair));
    return _mm256_add_epi32(sums, _mm256_madd_epi16(both, _mm256_loadu_si256((const void *)pairs)));
}

typedef __m256i q15_sums;
ROUTINE q15_sums q15_fma(int16_t weight, const int16_t *row, q15_sums sums) {
    const __m256i values = _mm256_loadu_si256((const void *)row);
    return _mm256_add_epi16(sums, _mm256_mulhrs_epi16(_mm256_set1_epi16(weight), values));
}

#include "routines.h"
OTO_TABLE(avx2);
#endif
