/* One ear: its microphones with their cancellers, and its output with the padding.
 *
 * The padding comes last, so the limiter writes what will be played ahead of time. As long as
 * padding and round trip add up to a hop, a hop's whole reference is known when the hop begins. */
#pragma once
#include "safety/output.h"

/* A signal that slides along its buffer, so that its past is always contiguous. */
typedef struct {
    float *buffer, *now; /* `now` is the hop's first sample */
    int behind, ahead;
} oto_track;

typedef struct {
    oto_canceller *canceller;
    oto_track mic, cancelled;
    oto_span span;
    float mic_power, cancelled_power;
} oto_microphone;

typedef struct {
    oto_engine_settings settings;
    oto_microphone microphones[OTO_MAX_MICROPHONES];
    int watched; /* the microphone that the safety stages listen to */
    oto_output output;
    oto_track played;
    int padding, round_trip; /* the padding is what the modulator has left of it */
    bool frozen;
} oto_ear;

bool oto_ear_init(oto_ear *ear, const oto_engine_settings *settings, int index);
void oto_ear_free(oto_ear *ear);
/* Only between hops. */
void oto_ear_apply(oto_ear *ear, oto_command *command, oto_chain_view chain);

/* A hop is begun, then cancelled and played in parts [first, first + count), then ended. The
 * caller's signals point at the first of those samples, and are interleaved with the other ear's;
 * `forward` is the chain's output for the whole hop. */
void oto_ear_begin_hop(oto_ear *ear, oto_chain_view chain);
void oto_ear_cancel(oto_ear *ear, const float *mic, float *cancelled, int first, int count);
void oto_ear_play(oto_ear *ear, float *forward, float *receiver, int first, int count);
void oto_ear_end_hop(oto_ear *ear, oto_chain_view chain);

void oto_ear_status(const oto_ear *ear, oto_chain_view chain, oto_status *status);
int oto_ear_estimate(const oto_ear *ear, int microphone, float *taps, int skip, int capacity);
