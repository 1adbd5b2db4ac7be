/* Tells feedback from outside sound by a slight jitter of the output's timing. */
#pragma once
#include "../dsp/ramp.h"
#include "periodicity.h"

enum { OTO_JITTER_FRAMES = 64 }; /* remembered until their echo is in */

typedef struct {
    oto_periodicity periodicity;
    int frame_hops, settling;
    float per_16k; /* samples in one of 16 kHz, the unit of a depth */

    unsigned frame;
    int hop;                           /* within the frame */
    float advances[OTO_JITTER_FRAMES]; /* of the output, in samples */
    oto_ramp advance;
    float last_sample, sign;
    uint32_t random;

    float trend, noise;         /* of the repeating sound's phase, in radians a frame */
    float roughness;            /* the same noise, with any response to the jitter left in */
    float growth_db, ripple_db; /* of its level in a trip: the recent mean, and mean magnitude */
    float evidence;             /* that it is a howl, in bits */
} oto_jitter;

void oto_jitter_init(oto_jitter *jitter, const oto_vector *vector, int rate_hz);
/* Once a hop. `input` is that hop, with its past. `delay` runs from the jitter, and `loop` from the
 * input, to the start of the acoustic path. `depth` is the most advance to spend on no evidence. */
void oto_jitter_update(oto_jitter *jitter, const float *input, int delay, int loop, float depth);

/* Advances samples [first, end) of a hop by extrapolation, which takes no delay. */
static inline void oto_jitter_apply(oto_jitter *jitter, float *hop, int first, int end) {
    float changes[OTO_HOP];
    const float before = jitter->last_sample;
    jitter->last_sample = hop[end - 1];
    if (jitter->advance.from == 0 && jitter->advance.to == 0)
        return;
    changes[first] = hop[first] - before;
    for (int i = first + 1; i < end; i++)
        changes[i] = hop[i] - hop[i - 1];
    oto_ramp_apply(jitter->advance, changes, changes, first, end);
    for (int i = first; i < end; i++)
        hop[i] += changes[i];
}
