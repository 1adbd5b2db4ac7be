/* Closes the loop around an engine with simulated feedback paths. */
#pragma once
#include "otoloop.h"

/* The path during one hop: `from`, moved by `blend` (0 to 1) towards `to`. */
typedef struct {
    int from, to;
    float blend;
} oto_path_mix;

typedef struct {
    const oto_vector *vector;
    int ears, microphones, round_trip, taps;
    const float *paths; /* [path][channel][taps], last tap first */
    float saturation;   /* the receiver gives saturation * tanh(x / saturation); 0 for linear */
    float *emitted;     /* [ear][oto_loop_memory(loop)], zeros at first; carries the past on */
} oto_loop;

int oto_loop_memory(const oto_loop *loop);

/* Runs `hops` hops. `receiver` is interleaved by ear, and the other signals by channel. The round
 * trip must be at least 1. */
void oto_loop_run(const oto_loop *loop, oto_engine *engine, const oto_path_mix *mixes,
                  const float *sound, float *mic, float *cancelled, float *receiver, int hops);

/* The same for `frames` frames of `frame_hops` hops. Before each frame it notes the status, as
 * [frame][ear], and the estimate from tap `skip` on, as [frame][channel][estimate_taps]. What lies
 * past the estimate's end is left as it was. */
void oto_loop_trace(const oto_loop *loop, oto_engine *engine, const oto_path_mix *mixes,
                    const float *sound, float *mic, float *cancelled, float *receiver, int frames,
                    int frame_hops, oto_status *statuses, float *estimates, int skip,
                    int estimate_taps);
