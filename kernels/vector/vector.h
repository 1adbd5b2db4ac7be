/* The loops that are worth vectorising. Each target's file defines a `vec` type with a few
 * operations and then includes routines.h, so the logic is written once. */
#pragma once
#include "../dsp/common.h"
#include "../include/offline.h"

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#define OTO_X86 1
#elif defined(__aarch64__) || defined(_M_ARM64)
#define OTO_NEON 1
#endif

#ifdef _MSC_VER
#define OTO_NEEDS(features) /* it takes any intrinsic in any function */
#define OTO_PREFETCH(address) (void)(address)
#else
#define OTO_NEEDS(features) __attribute__((target(features)))
#define OTO_PREFETCH __builtin_prefetch
#endif

/* Each target also has two operations on 16-bit integers:
 *   pairs_fma  adds pair[0] * pairs[2 * i] + pair[1] * pairs[2 * i + 1] to LANES sums of 32 bits;
 *   q15_fma    adds weight * row[i] / 2^15, rounded, to 2 * LANES sums that wrap at 16 bits. */
static inline int32_t oto_pair_bits(const int16_t *pair) {
    int32_t bits;
    memcpy(&bits, pair, sizeof bits);
    return bits;
}

struct oto_compressor;
struct oto_detectors;
struct oto_receiver;

enum { OTO_MAX_STATES = 256, OTO_MAX_LPC_ORDER = 127 };

enum { OTO_MAX_RANK = 4, OTO_MAX_PRODUCTS = OTO_MAX_RANK + OTO_MAX_MICROPHONES };

typedef float oto_taps[OTO_MAX_STATES];

/* A growth of the covariance, as the sum of three parts; see covariance.h. */
typedef struct {
    const float *echoed; /* copies of this, each later by one tap, scaled independently */
    float echo_decay;    /* variance of each copy over that of the one before */
    const float *trend;  /* one direction */
    /* Two kinds of noise, each with a deviation for every tap and an autocorrelation whose lags
     * run from −states to states. */
    const float *deviations[2], *correlations[2];
} oto_drift;

/* Counts marked "hops" must be multiples of OTO_HOP. */
struct oto_vector {
    const char *name;
    /* out[i] = sum over k of kernel[k] * signal[i + k], for i < hops */
    void (*correlate)(float *out, int hops, const float *kernel, int length, const float *signal);
    float (*dot)(const float *a, const float *b, int hops);
    /* out[i] += scale * x[i] */
    void (*add_scaled)(float *out, const float *x, float scale, int hops);
    /* out[rows][outputs] += in[rows][inputs] * weights[inputs][outputs]; outputs are hops. */
    void (*dense)(float *out, const float *in, const float *weights, int rows, int inputs,
                  int outputs);
    /* One step of `rows` LSTMs, from their gates' sums: input, forget, cell and output. */
    void (*lstm)(float *hidden, float *cell, const float *gates, int rows, int size);
    /* The prediction-error filter for an autocorrelation: order + 1 taps, last tap first. */
    void (*predictor)(float *taps, const float *lags, int order);
    /* covariance −= each of the `factors` times its transpose; then out[k] = covariance * in[k] */
    void (*sweep)(float *covariance, int states, const oto_taps *factors, int rank,
                  const oto_taps *in, oto_taps *out, int count);
    void (*add_drift)(float *covariance, int states, const oto_drift *drift);
    /* What the receiver makes of a hop of its drive; also extends its Jacobian. */
    void (*distort)(struct oto_receiver *receiver, const float *drive, float *played);
    /* A Kalman step on a hop of white `errors`, heard through `path`. Returns the energy that the
     * model explained beforehand, over the noise's power, or NaN if it has diverged. */
    float (*learn_receiver)(struct oto_receiver *receiver, const float *path, int length,
                            float *errors, float noise);
    /* The share of the step that each tap gets under the settings' rule. They average 1. */
    void (*proportion)(float *shares, const float *weights, const oto_lms_settings *settings);
    /* The compressor's work: for each call, at the end of a hop, and at the end of a period. */
    void (*filter_bands)(struct oto_compressor *compressor);
    void (*measure_bands)(const struct oto_compressor *compressor, struct oto_detectors *detectors,
                          const float *hop);
    void (*update_bands)(struct oto_compressor *compressor);
    oto_offline offline;
};

extern const oto_vector oto_avx512, oto_avx2, oto_neon, oto_portable;
