#if !defined(_WIN32) && !defined(__APPLE__)
#define _POSIX_C_SOURCE 200809L
#endif
#include "clock.h"

#ifdef _WIN32
#include <windows.h>

int64_t oto_clock_ns(void) {
    LARGE_INTEGER count, per_second;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&per_second);
    return (int64_t)(1e9 * (double)count.QuadPart / (double)per_second.QuadPart);
}
#elif defined(__APPLE__)
#include <time.h>

/* CLOCK_MONOTONIC steps by a whole microsecond there. */
int64_t oto_clock_ns(void) { return (int64_t)clock_gettime_nsec_np(CLOCK_UPTIME_RAW); }
#else
#include <time.h>

int64_t oto_clock_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}
#endif
