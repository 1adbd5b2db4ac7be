/* A running linear-prediction fit, whose error filter whitens the sound. */
#pragma once
#include "../vector/vector.h"

enum { OTO_MAX_LPC_ORDER = 63, OTO_MAX_LPC_WINDOW = 1920 };

typedef struct {
    int order, window_length;
    float window[OTO_MAX_LPC_WINDOW];
} oto_lpc;

void oto_lpc_init(oto_lpc *lpc, int rate_hz, int order);
/* Fits the sound just before `end`, and writes order + 1 taps, last tap first. */
void oto_lpc_fit(const oto_lpc *lpc, const oto_vector *vector, const float *end, float *whitener);
