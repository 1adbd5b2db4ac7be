/* Chooses among the vector targets at run time, so that one build runs on any processor. */
#include "vector.h"

#if defined(OTO_X86) && defined(_MSC_VER)
#include <immintrin.h>
#include <intrin.h>

/* Whether the processor has FMA and this feature of leaf 7, and the system saves its registers. */
static bool supports(int feature_bit, unsigned saved_registers) {
    enum { FMA = 1 << 12, OSXSAVE = 1 << 27, AVX = 1 << 28, NEEDED = FMA | OSXSAVE | AVX };
    int highest[4], basic[4], extended[4];
    __cpuidex(highest, 0, 0);
    __cpuidex(basic, 1, 0);
    __cpuidex(extended, 7, 0);
    return highest[0] >= 7 && (basic[2] & NEEDED) == NEEDED && (extended[1] >> feature_bit & 1) &&
           (_xgetbv(0) & saved_registers) == saved_registers;
}
static bool has_avx2(void) { return supports(5, 0x06); }
static bool has_avx512(void) { return supports(16, 0xe6) && supports(30, 0xe6); }
#elif defined(OTO_X86)
static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}
static bool has_avx512(void) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw");
}
#endif

const oto_vector *oto_vector_target(int index) {
    const oto_vector *usable[3];
    int count = 0;
#if defined(OTO_X86)
    if (has_avx2() && has_avx512())
        usable[count++] = &oto_avx512;
    if (has_avx2())
        usable[count++] = &oto_avx2;
#elif defined(OTO_NEON)
    usable[count++] = &oto_neon;
#endif
    usable[count++] = &oto_portable;
    return index >= 0 && index < count ? usable[index] : NULL;
}

const char *oto_vector_name(const oto_vector *vector) { return vector->name; }
