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
/* Fits the sound just before `end`, and writes order + 1 taps, last tap first. */
void oto_lpc_fit(const oto_lpc *lpc, const oto_vector *vector, const float *end, int order,
                 float *whitener);
