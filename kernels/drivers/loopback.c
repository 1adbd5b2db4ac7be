#include "../include/loopback.h"
#include "../dsp/denormals.h"
#include "../include/compressor.h"
#include "../vector/vector.h"
#include "saturation.h"

enum { SLIDE = 160 }; /* samples between moves of the past back to the start of its memory */

struct oto_loop {
    oto_loop_settings settings;
    oto_saturation saturations[OTO_MAX_EARS];
    float *emitted[OTO_MAX_EARS];
    int past, at;
};

oto_loop *oto_loop_create(const oto_loop_settings *settings) {
    const int past = settings->round_trip + settings->taps - 1, length = past + SLIDE + OTO_HOP;
    oto_loop *loop = oto_allocate(sizeof *loop + (size_t)(settings->ears * length) * sizeof(float));
    if (!loop)
        return NULL;
    loop->settings = *settings;
    loop->past = past;
    for (int ear = 0; ear < settings->ears; ear++) {
        oto_saturation_init(&loop->saturations[ear], &settings->saturation);
        loop->emitted[ear] = (float *)(loop + 1) + ear * length;
    }
    return loop;
}

/* Writes a whole hop, of which the first `round_trip` samples are known to be right. */
static void hear(const oto_loop *loop, int channel, oto_path_mix mix, float *feedback) {
    const oto_loop_settings *settings = &loop->settings;
    const int taps = settings->taps;
    const float *paths = settings->paths + channel * taps;
    const float *oldest = loop->emitted[channel / settings->microphones] + loop->at;
    const ptrdiff_t stride = settings->ears * settings->microphones * taps;
    settings->vector->correlate(feedback, OTO_HOP, paths + mix.from * stride, taps, oldest);
    if (mix.blend == 0)
        return;
    float other[OTO_HOP];
    settings->vector->correlate(other, OTO_HOP, paths + mix.to * stride, taps, oldest);
    for (int i = 0; i < OTO_HOP; i++)
        feedback[i] += mix.blend * (other[i] - feedback[i]);
}

static void emit(oto_loop *loop, const float *receiver, float *emitted, int count) {
    const int ears = loop->settings.ears;
    for (int ear = 0; ear < ears; ear++) {
        float *newest = loop->emitted[ear] + loop->past + loop->at;
        for (int i = 0; i < count; i++)
            newest[i] = emitted[i * ears + ear] = oto_saturation_play(
                &loop->saturations[ear], loop->settings.vector, receiver[i * ears + ear]);
    }
    if ((loop->at += count) < SLIDE)
        return;
    for (int ear = 0; ear < ears; ear++)
        memmove(loop->emitted[ear], loop->emitted[ear] + SLIDE, (size_t)loop->past * sizeof(float));
    loop->at = 0;
}

static void run_hop(oto_loop *loop, oto_engine *engine, oto_path_mix mix,
                    const oto_loop_signals *signals, ptrdiff_t hop) {
    const int ears = loop->settings.ears, channels = ears * loop->settings.microphones;
    for (int done = 0, count; done < OTO_HOP; done += count) {
        count = oto_min_int(OTO_HOP - done, loop->settings.round_trip);
        const ptrdiff_t sample = hop * OTO_HOP + done, first = sample * channels;
        for (int channel = 0; channel < channels; channel++) {
            float feedback[OTO_HOP];
            hear(loop, channel, mix, feedback);
            for (int i = 0; i < count; i++)
                signals->microphone[first + i * channels + channel] =
                    signals->sound[first + i * channels + channel] + feedback[i];
        }
        float *receiver = signals->receiver + sample * ears;
        oto_engine_process(engine, signals->microphone + first, receiver,
                           signals->cancelled + first, (size_t)count);
        emit(loop, receiver, signals->emitted + sample * ears, count);
    }
}

static void note(const oto_loop *loop, const oto_engine *engine, const oto_loop_trace *trace,
                 ptrdiff_t frame) {
    const int ears = loop->settings.ears, microphones = loop->settings.microphones;
    for (int ear = 0; ear < ears; ear++) {
        const ptrdiff_t place = frame * ears + ear;
        oto_engine_status(engine, ear, trace->statuses + place);
        const int taps =
            oto_min_int(trace->statuses[place].estimate_length - trace->skip, trace->taps);
        for (int m = 0; m < microphones; m++)
            oto_engine_estimate(engine, ear * microphones + m,
                                trace->estimates + (place * microphones + m) * trace->taps,
                                trace->skip, taps);
        if (trace->compressor)
            oto_compressor_gains(trace->compressor, ear, trace->band_gains_db + place * OTO_BANDS);
    }
}

void oto_loop_run(oto_loop *loop, oto_engine *engine, const oto_path_mix *mixes,
                  const oto_loop_signals *signals, const oto_loop_trace *trace, int first, int end,
                  int frame_hops) {
    const uint64_t callers_mode = oto_flush_denormals();
    for (ptrdiff_t frame = first; frame < end; frame++) {
        note(loop, engine, trace, frame);
        for (ptrdiff_t hop = frame * frame_hops; hop < (frame + 1) * frame_hops; hop++)
            run_hop(loop, engine, mixes[hop], signals, hop);
    }
    oto_restore_denormals(callers_mode);
}
