/* One ear's way from the chain to its receiver: the reductions of the gain, the phase modulation,
 * any probe, and the limiter. No stage can pass it. */
#pragma once
#include "../cancellers/modulator.h"
#include "../chain.h"
#include "gain.h"
#include "guard.h"
#include "limiter.h"
#include "recovery.h"
#include "sustained.h"

/* What the safety stages see of the rest of the loop. */
typedef struct {
    oto_chain_view chain;
    const float *mic, *cancelled; /* the hop that has just ended, with its past */
    int padding, round_trip;
    float attenuation; /* the share of the gain that the cancellers ask for */
    bool adapting;     /* cancellers are at work */
    bool failed;       /* one has given up, so the gain may be too high for what is left */
    bool wants_modulation;
} oto_loop_view;

typedef struct {
    oto_gain gain;
    oto_modulator modulator;
    oto_limiter limiter;
    oto_guard guard;
    oto_sustained sustained;
    oto_recovery recovery;
    int rate_hz;
    bool guarded;
    float highest_ceiling, highest_sustained;
    const float *probe;
    int probe_left, probe_wait;
    float ducking; /* the share of the gain that is left while the probe plays */
    int mute_fade, mute_left, since_mute; /* in samples; see `fade_out` */
    int echo_left; /* until the sound that a mute cut off has left the loop */
    float power, meter_weight;
} oto_output;

void oto_output_init(oto_output *output, const oto_engine_settings *settings);
/* Only between hops. `unplayed` is the loop's padding, which has passed the limiter already. */
void oto_output_apply(oto_output *output, const oto_command *command, const oto_loop_view *loop,
                      float *unplayed);
void oto_output_begin_hop(oto_output *output, const oto_loop_view *loop);
/* Samples [first, first + count) of a hop. `forward` is overwritten. */
void oto_output_process(oto_output *output, float *forward, float *limited, int first, int count);
void oto_output_end_hop(oto_output *output, const oto_loop_view *loop, const float *limited);

/* Sound that stops dead would throw an LMS rule's normalisation. */
static inline bool oto_output_lets_adapt(const oto_output *output) {
    return output->recovery.mode == OTO_BRAKE_FREE && !output->recovery.pathless &&
           output->echo_left == 0;
}

static inline int oto_output_latency(const oto_output *output) {
    return output->modulator.sections + output->limiter.lookahead;
}
