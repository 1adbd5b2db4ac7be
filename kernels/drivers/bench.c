#include "../include/bench.h"
#include "clock.h"

void oto_bench_blocks(oto_engine *engine, int channels, const float *mic, float *receiver,
                      int frames, int blocks, int64_t *times_ns) {
    for (int block = 0; block < blocks; block++, mic += frames * channels) {
        const int64_t start_ns = oto_clock_ns();
        oto_engine_process(engine, mic, receiver, NULL, (size_t)frames);
        times_ns[block] = oto_clock_ns() - start_ns;
    }
}
