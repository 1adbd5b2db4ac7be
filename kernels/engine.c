/* Cuts the caller's blocks at the hops, and applies commands between hops. In each part of a hop,
 * every microphone is cancelled, the chain runs once on them all, and each ear plays. */
#include "dsp/denormals.h"
#include "ear.h"
#include "forward.h"
#include "schedule.h"

struct oto_engine {
    oto_ear ears[OTO_MAX_EARS];
    int ear_count, microphones;
    oto_forward forward;
    int64_t sample;
    _Atomic int64_t published_sample;
    oto_schedule schedule;
};

oto_engine *oto_engine_create(const oto_engine_settings *settings) {
    if (settings->ears < 1 || settings->ears > OTO_MAX_EARS || settings->microphones < 1 ||
        settings->microphones > OTO_MAX_MICROPHONES || settings->lookahead < 1 ||
        settings->lookahead > OTO_MAX_LOOKAHEAD || settings->round_trip < 0 ||
        settings->round_trip > settings->max_round_trip || !(settings->ceiling <= 1) ||
        !settings->chain)
        return NULL;
    oto_engine *engine = oto_allocate(sizeof *engine);
    if (!engine)
        return NULL;
    engine->ear_count = settings->ears;
    engine->microphones = settings->microphones;
    atomic_init(&engine->published_sample, 0);
    oto_forward_init(&engine->forward, settings);
    oto_schedule_init(&engine->schedule);
    for (int ear = 0; ear < settings->ears; ear++)
        if (!oto_ear_init(&engine->ears[ear], settings, ear)) {
            oto_engine_destroy(engine);
            return NULL;
        }
    return engine;
}

void oto_engine_destroy(oto_engine *engine) {
    for (int ear = 0; engine && ear < engine->ear_count; ear++)
        oto_ear_free(&engine->ears[ear]);
    oto_destroy(engine);
}

static void apply(oto_engine *engine, oto_command *command) {
    if (command->kind == OTO_SET_CHAIN)
        oto_forward_switch(&engine->forward, command->pointer, command->value != 0);
    else if (command->kind < OTO_SET_CHAIN)
        oto_chain_apply(command->pointer, command);
    else
        oto_ear_apply(&engine->ears[command->ear], command,
                      oto_forward_view(&engine->forward, command->ear));
}

static void begin_hop(oto_engine *engine) {
    oto_command command;
    while (oto_schedule_next(&engine->schedule, engine->sample, &command)) {
        apply(engine, &command);
        oto_schedule_done(&engine->schedule, &command);
    }
    bool audible[OTO_MAX_EARS];
    for (int ear = 0; ear < engine->ear_count; ear++)
        audible[ear] = oto_gain_audible(&engine->ears[ear].output.gain);
    oto_forward_begin_hop(&engine->forward, audible);
    for (int ear = 0; ear < engine->ear_count; ear++)
        oto_ear_begin_hop(&engine->ears[ear], oto_forward_view(&engine->forward, ear));
}

static void process_span(oto_engine *engine, const float *mic, float *receiver, float *cancelled,
                         int first, int count) {
    const float *inputs[OTO_MAX_CHANNELS];
    float outputs[OTO_MAX_EARS * OTO_HOP];
    for (int ear = 0, channel = 0; ear < engine->ear_count; ear++) {
        oto_ear_cancel(&engine->ears[ear], mic + channel, cancelled ? cancelled + channel : NULL,
                       first, count);
        for (int microphone = 0; microphone < engine->microphones; microphone++)
            inputs[channel++] = engine->ears[ear].microphones[microphone].cancelled.now;
    }
    oto_forward_process(&engine->forward, inputs, outputs, first, count);
    for (int ear = 0; ear < engine->ear_count; ear++) {
        oto_ear_play(&engine->ears[ear], outputs + ear * OTO_HOP, receiver + ear, first, count);
        if (first + count == OTO_HOP)
            oto_ear_end_hop(&engine->ears[ear], oto_forward_view(&engine->forward, ear));
    }
}

void oto_engine_process(oto_engine *engine, const float *mic, float *receiver, float *cancelled,
                        size_t frames) {
    const uint64_t callers_mode = oto_flush_denormals();
    const size_t ears = (size_t)engine->ear_count, channels = ears * (size_t)engine->microphones;
    for (size_t done = 0; done < frames;) {
        int first = (int)(engine->sample % OTO_HOP), count = OTO_HOP - first;
        if ((size_t)count > frames - done)
            count = (int)(frames - done);
        if (first == 0)
            begin_hop(engine);
        process_span(engine, mic + done * channels, receiver + done * ears,
                     cancelled ? cancelled + done * channels : NULL, first, count);
        engine->sample += count;
        done += (size_t)count;
    }
    atomic_store_explicit(&engine->published_sample, engine->sample, memory_order_relaxed);
    oto_restore_denormals(callers_mode);
}

bool oto_engine_send(oto_engine *engine, const oto_command *commands, int count) {
    for (int i = 0; i < count; i++)
        if (commands[i].ear < 0 || commands[i].ear >= engine->ear_count)
            return false;
    return oto_schedule_send(&engine->schedule, commands, count);
}

bool oto_engine_receive(oto_engine *engine, oto_command *command) {
    return oto_schedule_receive(&engine->schedule, command);
}

int64_t oto_engine_sample(const oto_engine *engine) {
    return atomic_load_explicit((_Atomic int64_t *)&engine->published_sample, memory_order_relaxed);
}

void oto_engine_status(const oto_engine *engine, int ear, oto_status *status) {
    oto_ear_status(&engine->ears[ear], oto_forward_view(&engine->forward, ear), status);
}

int oto_engine_estimate(const oto_engine *engine, int channel, float *taps, int skip,
                        int capacity) {
    return oto_ear_estimate(&engine->ears[channel / engine->microphones],
                            channel % engine->microphones, taps, skip, capacity);
}

void oto_engine_brake(oto_engine *engine, oto_brake_mode mode) {
    for (int ear = 0; ear < engine->ear_count; ear++)
        oto_recovery_set_mode(&engine->ears[ear].output.recovery, mode,
                              engine->ears[ear].round_trip);
}

bool oto_engine_held(const oto_engine *engine) {
    bool held = false;
    for (int ear = 0; ear < engine->ear_count; ear++)
        held |= engine->ears[ear].output.recovery.mode == OTO_BRAKE_HOLD;
    return held;
}
