/* Decaying signals reach denormal numbers, which are many times slower. Flush them to zero while
 * the kernel runs, and hand the caller's mode back afterwards. */
#pragma once
#include <stdint.h>

#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
enum { OTO_FLUSH_BITS = 0x8040 };
static inline uint64_t oto_float_mode(void) { return _mm_getcsr(); }
static inline void oto_set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
#elif defined(__aarch64__)
enum { OTO_FLUSH_BITS = 1 << 24 };
static inline uint64_t oto_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static inline void oto_set_float_mode(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
enum { OTO_FLUSH_BITS = 0 };
static inline uint64_t oto_float_mode(void) { return 0; }
static inline void oto_set_float_mode(uint64_t mode) { (void)mode; }
#endif

static inline uint64_t oto_flush_denormals(void) {
    uint64_t callers = oto_float_mode();
    if ((callers & OTO_FLUSH_BITS) != OTO_FLUSH_BITS)
        oto_set_float_mode(callers | OTO_FLUSH_BITS);
    return callers;
}

static inline void oto_restore_denormals(uint64_t callers) {
    if ((callers & OTO_FLUSH_BITS) != OTO_FLUSH_BITS)
        oto_set_float_mode(callers);
}
