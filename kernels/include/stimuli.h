/* Runs an engine with no feedback, and notes what its limits take. */
#pragma once
#include "otoloop.h"

/* The least share of the gain that each has left so far. */
typedef struct {
    float limiter, sustained;
} oto_reductions;

void oto_stimulus_run(oto_engine *engine, int ears, int channels, const float *mic, float *receiver,
                      int frames, oto_reductions *lowest);
