/* Closes the loop around an engine with simulated feedback paths. */
#pragma once
#include "otoloop.h"
#include "saturation.h"

/* The path during one hop: `from`, moved by `blend` (0 to 1) towards `to`. */
typedef struct {
    int from, to;
    float blend;
} oto_path_mix;

typedef struct {
    const oto_vector *vector;
    int ears, microphones, taps;
    int round_trip;     /* at least 1, and without the saturation's delay */
    const float *paths; /* [path][channel][taps], last tap first; the caller's */
    oto_saturation_settings saturation;
} oto_loop_settings;

/* The first three are interleaved by channel, and the others by ear. */
typedef struct {
    const float *sound;
    float *microphone, *cancelled;
    float *receiver, *emitted; /* before and after the saturation */
} oto_loop_signals;

/* What is noted before each frame. */
typedef struct {
    oto_status *statuses; /* [frame][ear] */
    float *estimates; /* [frame][channel][taps], from tap `skip` on; left as it was past the end */
    int skip, taps;
    float *band_gains_db; /* [frame][ear][OTO_BANDS], if there is a compressor */
    const oto_stage *compressor;
} oto_loop_trace;

typedef struct oto_loop oto_loop;

oto_loop *oto_loop_create(const oto_loop_settings *settings); /* free with oto_destroy */

/* Runs the frames [first, end) of arrays that hold `frame_hops` hops for each frame. */
void oto_loop_run(oto_loop *loop, oto_engine *engine, const oto_path_mix *mixes,
                  const oto_loop_signals *signals, const oto_loop_trace *trace, int first, int end,
                  int frame_hops);
