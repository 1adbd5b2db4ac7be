/* Chooses among the vector targets at run time, so that one build runs on any processor. */
#include "vector.h"

const oto_vector *oto_vector_target(int index) {
    const oto_vector *usable[3];
    int count = 0;
#if defined(OTO_X86)
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (avx2 && __builtin_cpu_supports("avx512f"))
        usable[count++] = &oto_avx512;
    if (avx2)
        usable[count++] = &oto_avx2;
#elif defined(OTO_NEON)
    usable[count++] = &oto_neon;
#endif
    usable[count++] = &oto_portable;
    return index >= 0 && index < count ? usable[index] : NULL;
}

const char *oto_vector_name(const oto_vector *vector) { return vector->name; }
