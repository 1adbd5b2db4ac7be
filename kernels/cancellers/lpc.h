/* A running linear-prediction fit, whose error filter whitens the sound. */
#pragma once
#include "../vector/vector.h"

enum { OTO_MAX_LPC_WINDOW = 2048 };

typedef struct {
    int length; /* in whole hops */
    float floor;
    float window[OTO_MAX_LPC_WINDOW];
} oto_lpc;

/* A `skew` above 1 moves the window's peak towards the present. The whitener deepens no further
 * than `floor`, a share of the power. */
void oto_lpc_init(oto_lpc *lpc, double length, double skew, float floor);
/* The sound just before `end`, windowed, and followed by zeros. */
typedef float oto_lpc_frame[OTO_MAX_LPC_WINDOW + OTO_MAX_LPC_ORDER + 1];
void oto_lpc_window(const oto_lpc *lpc, const float *end, int order, float *frame);
/* Writes order + 1 taps, last tap first, for a frame's autocorrelation. */
void oto_lpc_solve(const oto_lpc *lpc, const oto_vector *vector, float *lags, int order,
                   float *whitener);
/* All of it at once. */
void oto_lpc_fit(const oto_lpc *lpc, const oto_vector *vector, const float *end, int order,
                 float *whitener);
