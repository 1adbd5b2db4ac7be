/* Small arithmetic and memory helpers that every stage uses. */
#pragma once
#include <math.h>
#include <string.h>

#include "../include/otoloop.h"

#define OTO_PI 3.14159265358979323846

/* Unlike fminf and fmaxf these compile to one instruction. A NaN in `a` gives `b`. */
static inline float oto_min(float a, float b) { return a < b ? a : b; }
static inline float oto_max(float a, float b) { return a > b ? a : b; }
static inline float oto_clamp(float x, float low, float high) {
    return oto_min(oto_max(x, low), high);
}
static inline int oto_min_int(int a, int b) { return a < b ? a : b; }
static inline int oto_max_int(int a, int b) { return a > b ? a : b; }
static inline int oto_whole_hops(int count) { return (count + OTO_HOP - 1) / OTO_HOP * OTO_HOP; }
static inline float oto_from_db(double db) { return (float)pow(10, db / 20); }

static inline void oto_copy(float *to, const float *from, int count) {
    memcpy(to, from, (size_t)count * sizeof *to);
}
static inline void oto_clear(float *to, int count) { memset(to, 0, (size_t)count * sizeof *to); }

/* Drops a buffer's oldest hop, and returns where the newest goes. */
static inline float *oto_make_room(float *buffer, int count) {
    memmove(buffer, buffer + OTO_HOP, (size_t)(count - OTO_HOP) * sizeof *buffer);
    return buffer + count - OTO_HOP;
}

/* Four partial sums, so that the compiler may vectorise it. */
static inline float oto_hop_dot(const float *a, const float *b) {
    float sums[4] = {0};
    for (int i = 0; i < OTO_HOP; i += 4)
        for (int lane = 0; lane < 4; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

/* Zeroed, aligned to a cache line, and with its pages already touched. Free with oto_destroy. */
void *oto_allocate(size_t bytes);
