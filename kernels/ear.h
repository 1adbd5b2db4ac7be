/* One ear's chain: canceller, gain, forward stage, sway, limiter, padding.
 *
 * The padding comes last, so the limiter writes what will be played ahead of time. As long as
 * padding and round trip add up to a hop, a hop's whole reference is known when the hop begins. */
#pragma once
#include "cancellers/modulator.h"
#include "safety/gain.h"
#include "safety/guard.h"
#include "safety/recovery.h"
#include "safety/sustained.h"

/* A signal that slides along its buffer, so that its past is always contiguous. */
typedef struct {
    float *buffer, *now; /* `now` is the hop's first sample */
    int behind, ahead;
} oto_track;

typedef struct {
    oto_engine_settings settings;
    oto_canceller *canceller;
    oto_stage *stage;
    oto_gain gain;
    oto_modulator sway;
    oto_limiter limiter;
    oto_guard guard;
    oto_sustained exposure;
    oto_recovery brake;
    oto_track mic, cancelled, played;
    oto_span span;
    int padding, round_trip; /* the padding is what the sway has left of it */
    bool frozen;
    const float *probe;
    int probe_left, probe_wait;
    float meter_weight, mic_power, cancelled_power, receiver_power;
} oto_ear;

bool oto_ear_init(oto_ear *ear, const oto_engine_settings *settings, int index);
void oto_ear_free(oto_ear *ear);
/* Only between hops. */
void oto_ear_apply(oto_ear *ear, oto_command *command);
/* Samples [first, first + count) of a hop. The signals point at the first of them, and are
 * interleaved with the other ear's. */
void oto_ear_process(oto_ear *ear, const float *mic, float *receiver, float *cancelled, int first,
                     int count);
void oto_ear_status(const oto_ear *ear, oto_status *status);
int oto_ear_estimate(const oto_ear *ear, float *taps, int skip, int capacity);
