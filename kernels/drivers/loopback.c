#include "../include/loopback.h"
#include "../dsp/denormals.h"
#include "../vector/vector.h"

enum { SLIDE = 160 }; /* samples between moves of the past back to the start of its memory */

static int past(const oto_loop *loop) { return loop->round_trip + loop->taps - 1; }

int oto_loop_memory(const oto_loop *loop) { return past(loop) + SLIDE + OTO_HOP; }

static float *emitted(const oto_loop *loop, int ear) {
    return loop->emitted + (ptrdiff_t)ear * oto_loop_memory(loop);
}

/* Writes a whole hop, of which the first `round_trip` samples are known to be right. */
static void hear(const oto_loop *loop, int channel, oto_path_mix mix, int at, float *feedback) {
    const float *paths = loop->paths + channel * loop->taps;
    const float *oldest = emitted(loop, channel / loop->microphones) + at;
    const ptrdiff_t stride = loop->ears * loop->microphones * loop->taps;
    loop->vector->correlate(feedback, OTO_HOP, paths + mix.from * stride, loop->taps, oldest);
    if (mix.blend == 0)
        return;
    float other[OTO_HOP];
    loop->vector->correlate(other, OTO_HOP, paths + mix.to * stride, loop->taps, oldest);
    for (int i = 0; i < OTO_HOP; i++)
        feedback[i] += mix.blend * (other[i] - feedback[i]);
}

static void emit(const oto_loop *loop, int ear, int at, const float *receiver, int count) {
    float *out = emitted(loop, ear) + past(loop) + at;
    for (int i = 0; i < count; i++)
        out[i] = receiver[i * loop->ears + ear];
    if (loop->saturation > 0)
        for (int i = 0; i < count; i++)
            out[i] = loop->saturation * tanhf(out[i] / loop->saturation);
}

void oto_loop_run(const oto_loop *loop, oto_engine *engine, const oto_path_mix *mixes,
                  const float *sound, float *mic, float *cancelled, float *receiver, int hops) {
    const uint64_t callers_mode = oto_flush_denormals();
    const int ears = loop->ears, channels = ears * loop->microphones;
    const ptrdiff_t frames = (ptrdiff_t)hops * OTO_HOP;
    int at = 0;
    for (ptrdiff_t frame = 0; frame < frames;) {
        const int count = oto_min_int(OTO_HOP - (int)(frame % OTO_HOP), loop->round_trip);
        const ptrdiff_t first = frame * channels;
        for (int channel = 0; channel < channels; channel++) {
            float feedback[OTO_HOP];
            hear(loop, channel, mixes[frame / OTO_HOP], at, feedback);
            for (int i = 0; i < count; i++)
                mic[first + i * channels + channel] =
                    sound[first + i * channels + channel] + feedback[i];
        }
        float *played = receiver + frame * ears;
        oto_engine_process(engine, mic + first, played, cancelled + first, (size_t)count);
        for (int ear = 0; ear < ears; ear++)
            emit(loop, ear, at, played, count);
        frame += count;
        at += count;
        if (at == SLIDE || frame == frames) {
            for (int ear = 0; ear < ears; ear++)
                memmove(emitted(loop, ear), emitted(loop, ear) + at,
                        (size_t)past(loop) * sizeof(float));
            at = 0;
        }
    }
    oto_restore_denormals(callers_mode);
}

void oto_loop_trace(const oto_loop *loop, oto_engine *engine, const oto_path_mix *mixes,
                    const float *sound, float *mic, float *cancelled, float *receiver, int frames,
                    int frame_hops, oto_status *statuses, float *estimates, int skip,
                    int estimate_taps) {
    for (ptrdiff_t frame = 0; frame < frames; frame++) {
        for (int ear = 0, channel = 0; ear < loop->ears; ear++) {
            oto_engine_status(engine, ear, statuses);
            const int taps = oto_min_int(statuses++->estimate_length - skip, estimate_taps);
            for (int i = 0; i < loop->microphones; i++, estimates += estimate_taps)
                oto_engine_estimate(engine, channel++, estimates, skip, taps);
        }
        const ptrdiff_t hop = frame * frame_hops, played = hop * OTO_HOP * loop->ears;
        const ptrdiff_t first = played * loop->microphones;
        oto_loop_run(loop, engine, mixes + hop, sound + first, mic + first, cancelled + first,
                     receiver + played, frame_hops);
    }
}
