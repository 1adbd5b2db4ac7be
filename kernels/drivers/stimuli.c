#include "../include/stimuli.h"
#include "../dsp/common.h"

enum { WATCH = 4 * OTO_HOP }; /* samples between looks: far less than a limiter takes to let go */

void oto_stimulus_run(oto_engine *engine, int ears, int channels, const float *mic, float *receiver,
                      int frames, oto_reductions *lowest) {
    for (ptrdiff_t frame = 0; frame < frames; frame += WATCH) {
        const int count = oto_min_int(WATCH, frames - (int)frame);
        oto_engine_process(engine, mic + frame * channels, receiver + frame * ears, NULL,
                           (size_t)count);
        for (int ear = 0; ear < ears; ear++) {
            oto_status status;
            oto_engine_status(engine, ear, &status);
            lowest->limiter = fminf(lowest->limiter, status.limiter);
            lowest->sustained = fminf(lowest->sustained, status.sustained);
        }
    }
}
