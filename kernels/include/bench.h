/* Times the engine block by block, with no Python in between. */
#pragma once
#include "otoloop.h"

/* Processes `blocks` blocks of `frames` frames each, and notes how long each one took. */
void oto_bench_blocks(oto_engine *engine, int channels, const float *mic, float *receiver,
                      int frames, int blocks, int64_t *times_ns);
