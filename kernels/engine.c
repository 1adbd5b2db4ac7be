/* Cuts the caller's blocks at the hops, and applies commands between hops. */
#include "dsp/denormals.h"
#include "dsp/ring.h"
#include "ear.h"

struct oto_engine {
    oto_ear ears[OTO_MAX_EARS];
    int ear_count;
    int64_t sample, held_until;
    _Atomic int64_t published_sample;
    oto_ring sent, applied;
    oto_command sent_items[OTO_MAX_COMMANDS], applied_items[OTO_MAX_COMMANDS];
    int outstanding; /* the control thread's count, which keeps `applied` from overflowing */
};

oto_engine *oto_engine_create(const oto_engine_settings *settings) {
    if (settings->ears < 1 || settings->ears > OTO_MAX_EARS || settings->lookahead < 1 ||
        settings->lookahead > OTO_MAX_LOOKAHEAD || settings->round_trip < 0 ||
        settings->round_trip > settings->max_round_trip || !(settings->ceiling <= 1))
        return NULL;
    oto_engine *engine = oto_allocate(sizeof *engine);
    if (!engine)
        return NULL;
    engine->ear_count = settings->ears;
    atomic_init(&engine->published_sample, 0);
    oto_ring_init(&engine->sent, engine->sent_items, sizeof(oto_command), OTO_MAX_COMMANDS);
    oto_ring_init(&engine->applied, engine->applied_items, sizeof(oto_command), OTO_MAX_COMMANDS);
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

static void apply_due_commands(oto_engine *engine) {
    oto_command command;
    while (oto_ring_count(&engine->sent) && engine->sample >= engine->held_until &&
           oto_ring_peek(&engine->sent, &command, 1) && command.sample <= engine->sample) {
        oto_ear_apply(&engine->ears[command.ear], &command);
        command.sample = engine->sample;
        engine->held_until = engine->sample + command.hold;
        oto_ring_drop(&engine->sent, 1);
        oto_ring_write(&engine->applied, &command, 1);
    }
}

void oto_engine_process(oto_engine *engine, const float *mic, float *receiver, float *cancelled,
                        size_t frames) {
    const uint64_t callers_mode = oto_flush_denormals();
    for (size_t done = 0; done < frames;) {
        int first = (int)(engine->sample % OTO_HOP), count = OTO_HOP - first;
        if ((size_t)count > frames - done)
            count = (int)(frames - done);
        if (first == 0)
            apply_due_commands(engine);
        for (int ear = 0; ear < engine->ear_count; ear++) {
            size_t at = done * (size_t)engine->ear_count + (size_t)ear;
            oto_ear_process(&engine->ears[ear], mic + at, receiver + at,
                            cancelled ? cancelled + at : NULL, first, count);
        }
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
    if (count < 0 || engine->outstanding + count > OTO_MAX_COMMANDS)
        return false;
    engine->outstanding += count;
    return oto_ring_write(&engine->sent, commands, (size_t)count);
}

bool oto_engine_receive(oto_engine *engine, oto_command *command) {
    if (!oto_ring_peek(&engine->applied, command, 1))
        return false;
    oto_ring_drop(&engine->applied, 1);
    engine->outstanding--;
    return true;
}

int64_t oto_engine_sample(const oto_engine *engine) {
    return atomic_load_explicit((_Atomic int64_t *)&engine->published_sample, memory_order_relaxed);
}

void oto_engine_status(const oto_engine *engine, int ear, oto_status *status) {
    oto_ear_status(&engine->ears[ear], status);
}

int oto_engine_estimate(const oto_engine *engine, int ear, float *taps, int skip, int capacity) {
    return oto_ear_estimate(&engine->ears[ear], taps, skip, capacity);
}

void oto_engine_brake(oto_engine *engine, oto_brake_mode mode) {
    for (int ear = 0; ear < engine->ear_count; ear++)
        oto_recovery_set_mode(&engine->ears[ear].brake, mode, engine->ears[ear].round_trip);
}

bool oto_engine_held(const oto_engine *engine) {
    bool held = false;
    for (int ear = 0; ear < engine->ear_count; ear++)
        held |= engine->ears[ear].brake.mode == OTO_BRAKE_HOLD;
    return held;
}
