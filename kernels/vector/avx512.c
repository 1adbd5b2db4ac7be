#include "vector.h"

#ifdef OTO_X86
#include <immintrin.h>

#define LANES 16
#define ROUTINE static inline OTO_NEEDS("avx512f,avx512bw,avx2,fma")
typedef __m512 vec;
#define vec_load _mm512_loadu_ps
#define vec_store _mm512_storeu_ps
#define vec_splat _mm512_set1_ps
#define vec_add _mm512_add_ps
#define vec_mul _mm512_mul_ps
#define vec_div _mm512_div_ps
#define vec_max _mm512_max_ps
#define vec_fma _mm512_fmadd_ps
#define vec_total _mm512_reduce_add_ps

typedef __m512i pair_sums;
ROUTINE pair_sums pairs_fma(const int16_t *pair, const int16_t *pairs, pair_sums sums) {
    const __m512i both = _mm512_set1_epi32(oto_pair_bits(pair));
    return _mm512_add_epi32(sums, _mm512_madd_epi16(both, _mm512_loadu_si512(pairs)));
}

typedef __m512i q15_sums;
ROUTINE q15_sums q15_fma(int16_t weight, const int16_t *row, q15_sums sums) {
    const __m512i values = _mm512_loadu_si512((const void *)row);
    return _mm512_add_epi16(sums, _mm512_mulhrs_epi16(_mm512_set1_epi16(weight), values));
}

#include "routines.h"
OTO_TABLE(avx512);
#endif
