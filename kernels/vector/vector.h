/* The loops that are worth vectorising. Each target's file defines a `vec` type with a few
 * operations and then includes routines.h, so the logic is written once. */
#pragma once
#include "../common.h"

#if (defined(__GNUC__) || defined(__clang__)) && defined(__x86_64__) && !defined(_MSC_VER)
#define OTO_X86 1
#elif (defined(__GNUC__) || defined(__clang__)) && defined(__aarch64__)
#define OTO_NEON 1
#endif

/* Element (row, column) is at[row * down + column * across]. */
typedef struct {
    const float *at;
    int down, across;
} oto_matrix;

struct oto_compressor;
struct oto_detectors;

/* Counts marked "hops" must be multiples of OTO_HOP. */
struct oto_vector {
    const char *name;
    /* out[i] = sum over k of kernel[k] * signal[i + k], for i < hops */
    void (*correlate)(float *out, int hops, const float *kernel, int length, const float *signal);
    float (*dot)(const float *a, const float *b, int hops);
    /* out[i] += scale * x[i] */
    void (*add_scaled)(float *out, const float *x, float scale, int hops);
    /* out[rows][OTO_HOP] += a[rows][depth] * b[depth][OTO_HOP]; `rows` in hops */
    void (*multiply_add)(float *out, int out_down, oto_matrix a, const float *b, int b_down,
                         int rows, int depth);
    /* The share of the step that each tap gets under the settings' rule. They average 1. */
    void (*proportion)(float *shares, const float *weights, const oto_lms_settings *settings);
    /* The compressor's work: for each call, at the end of a hop, and at the end of a period. */
    void (*filter_bands)(struct oto_compressor *compressor);
    void (*measure_bands)(const struct oto_compressor *compressor, struct oto_detectors *detectors,
                          const float *hop);
    void (*update_bands)(struct oto_compressor *compressor);
};

extern const oto_vector oto_avx512, oto_avx2, oto_neon, oto_portable;
