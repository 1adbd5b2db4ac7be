#include "vector.h"

#ifdef OTO_X86
#include <immintrin.h>

#define LANES 16
#define ROUTINE static inline OTO_NEEDS("avx512f,avx2,fma")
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

#include "routines.h"
OTO_TABLE(avx512);
#endif
