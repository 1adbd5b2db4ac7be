/* The recent past of a signal. Each sample is stored twice, so any window of it is contiguous. */
#pragma once
#include "../dsp/common.h"

typedef struct {
    float *samples; /* twice `size`, zeros at first */
    int size;       /* a power of two */
    int64_t count;
} oto_history;

static inline int oto_history_size(int at_least) {
    int size = OTO_HOP;
    while (size < at_least)
        size *= 2;
    return size;
}

static inline void oto_history_push(oto_history *history, float sample) {
    const int at = (int)((uint64_t)history->count++ & (uint64_t)(history->size - 1));
    history->samples[at] = history->samples[at + history->size] = sample;
}

/* The `length` samples that end with number `last`. Those before number 0 are zeros. */
static inline const float *oto_history_window(const oto_history *history, int64_t last,
                                              int length) {
    return history->samples + ((uint64_t)(last - length + 1) & (uint64_t)(history->size - 1));
}
