#include "ear.h"

enum { SLIDE = 4096 }; /* samples between moves of a track back to its buffer's start */
static const float LOUDEST_INPUT = 64;
static const float DEAD = 0.01f; /* a microphone's power over that of the ear's loudest */

static bool track_init(oto_track *track, int behind, int ahead) {
    behind = oto_whole_hops(behind);
    float *buffer = oto_allocate((size_t)(behind + SLIDE + ahead) * sizeof(float));
    *track = (oto_track){buffer, buffer ? buffer + behind : NULL, behind, ahead};
    return buffer != NULL;
}

static void track_advance(oto_track *track) {
    track->now += OTO_HOP;
    if (track->now - track->buffer < track->behind + SLIDE)
        return;
    memmove(track->buffer, track->buffer + SLIDE,
            (size_t)(track->behind + track->ahead) * sizeof(float));
    track->now -= SLIDE;
}

/* From the output to a canceller's tap 0. */
static int reference_delay(const oto_ear *ear, int microphone) {
    const oto_canceller *canceller = ear->microphones[microphone].canceller;
    return oto_max_int(ear->round_trip - (canceller ? canceller->lead : 0), 0);
}

static oto_canceller *working_canceller(const oto_ear *ear, int microphone) {
    oto_canceller *canceller = ear->microphones[microphone].canceller;
    return canceller && !canceller->failed ? canceller : NULL;
}

static void set_padding(oto_ear *ear, int padding) {
    oto_modulator *modulator = &ear->output.modulator;
    const int least = oto_max_int(OTO_HOP - reference_delay(ear, 0), 0);
    padding = oto_max_int(oto_min_int(padding, ear->settings.max_padding), least);
    oto_modulator_fit(modulator, padding - least);
    padding -= modulator->sections;
    if (padding > ear->padding)
        oto_clear(ear->played.now + ear->padding, padding - ear->padding);
    ear->padding = padding;
}

bool oto_ear_init(oto_ear *ear, const oto_engine_settings *settings, int index) {
    *ear = (oto_ear){.settings = *settings, .round_trip = settings->round_trip};
    oto_output_init(&ear->output, settings);
    for (int m = 0; m < settings->microphones; m++) {
        oto_microphone *microphone = &ear->microphones[m];
        microphone->canceller = settings->cancellers[index * settings->microphones + m];
        if (!track_init(&microphone->mic, OTO_HISTORY, OTO_HOP) ||
            !track_init(&microphone->cancelled, OTO_HISTORY, OTO_HOP))
            return false;
    }
    if (!track_init(&ear->played, OTO_HISTORY + settings->max_round_trip,
                    settings->max_padding + 2 * OTO_HOP))
        return false;
    set_padding(ear, settings->padding);
    return true;
}

void oto_ear_free(oto_ear *ear) {
    for (int m = 0; m < OTO_MAX_MICROPHONES; m++) {
        oto_destroy(ear->microphones[m].mic.buffer);
        oto_destroy(ear->microphones[m].cancelled.buffer);
    }
    oto_destroy(ear->played.buffer);
}

/* `back` is how far the hop that has just ended lies behind the tracks' present. */
static inline oto_loop_view view_loop(const oto_ear *ear, oto_chain_view chain, int back) {
    const oto_microphone *watched = &ear->microphones[ear->watched];
    oto_loop_view loop = {.chain = chain,
                          .mic = watched->mic.now - back,
                          .cancelled = watched->cancelled.now - back,
                          .padding = ear->padding,
                          .round_trip = ear->round_trip,
                          .attenuation = 1,
                          .adapting = !ear->frozen};
    for (int m = 0; m < ear->settings.microphones; m++) {
        const oto_canceller *canceller = working_canceller(ear, m);
        loop.adapting &= canceller != NULL;
        loop.failed |= canceller != ear->microphones[m].canceller;
        if (canceller) {
            loop.attenuation = oto_min(canceller->attenuation, loop.attenuation);
            loop.wants_modulation |= canceller->wants_modulation && !ear->frozen;
        }
    }
    return loop;
}

void oto_ear_apply(oto_ear *ear, oto_command *command, oto_chain_view chain) {
    const int padding = ear->padding + ear->output.modulator.sections;
    const oto_loop_view loop = view_loop(ear, chain, OTO_HOP);
    switch (command->kind) {
    case OTO_SET_FREEZE:
        ear->frozen = command->value != 0;
        break;
    case OTO_SET_PADDING:
        set_padding(ear, (int)command->value);
        break;
    case OTO_SET_ROUND_TRIP:
        ear->round_trip =
            oto_min_int(oto_max_int((int)command->value, 0), ear->settings.max_round_trip);
        set_padding(ear, padding);
        break;
    case OTO_SET_CANCELLERS:
        for (int m = 0; m < ear->settings.microphones; m++)
            ear->microphones[m].canceller = ((oto_canceller **)command->pointer)[m];
        set_padding(ear, padding);
        break;
    case OTO_READ_STATUS:
        oto_ear_status(ear, chain, command->pointer);
        break;
    case OTO_READ_ESTIMATE:
        command->value = oto_ear_estimate(ear, command->slot, command->pointer, 0,
                                          ear->settings.max_round_trip + OTO_MAX_FILTER);
        break;
    default:
        oto_output_apply(&ear->output, command, &loop, ear->played.now);
    }
}

void oto_ear_begin_hop(oto_ear *ear, oto_chain_view chain) {
    oto_output *output = &ear->output;
    const oto_loop_view loop = view_loop(ear, chain, OTO_HOP);
    oto_output_begin_hop(output, &loop);
    for (int m = 0; m < ear->settings.microphones; m++) {
        oto_microphone *microphone = &ear->microphones[m];
        const int delay = reference_delay(ear, m);
        microphone->span =
            (oto_span){.reference = ear->played.now - delay,
                       .hop = microphone->span.hop + 1,
                       .mic = microphone->mic.now,
                       .cancelled = microphone->cancelled.now,
                       .loop = chain.latency + oto_output_latency(output) + ear->padding + delay,
                       .gain = chain.volume * chain.stage_gain,
                       .howls = output->guard.howls,
                       .adapting = !ear->frozen && oto_output_lets_adapt(output),
                       .limiting = oto_limiter_active(&output->limiter) || chain.limiting};
    }
}

/* With the stride of one ear written out, the compiler vectorises the common case. */
static inline void copy_strided(float *restrict to, int to_stride, const float *restrict from,
                                int from_stride, int count) {
    if (to_stride == 1 && from_stride == 1 && count == OTO_HOP)
        oto_copy(to, from, OTO_HOP);
    else
        for (int i = 0; i < count; i++)
            to[i * to_stride] = from[i * from_stride];
}

/* NaN, infinity and absurd values become silence. */
static inline void sanitise(float *samples, int first, int end, float loudest) {
    for (int i = first; i < end; i++)
        samples[i] = fabsf(samples[i]) <= loudest ? samples[i] : 0;
}

static inline void cancel(oto_ear *ear, const float *mic, float *cancelled, int first, int count) {
    const int end = first + count, stride = ear->settings.ears * ear->settings.microphones;
    /* All are read first, so that cancellers that share their work can see each other's. */
    for (int m = 0; m < ear->settings.microphones; m++) {
        copy_strided(ear->microphones[m].mic.now + first, 1, mic + m, stride, count);
        sanitise(ear->microphones[m].mic.now, first, end, LOUDEST_INPUT);
    }
    for (int m = 0; m < ear->settings.microphones; m++) {
        oto_microphone *microphone = &ear->microphones[m];
        oto_canceller *canceller = working_canceller(ear, m);
        microphone->span.first = first;
        microphone->span.count = count;
        if (canceller)
            canceller->cancel(canceller, &microphone->span);
        if (canceller && !canceller->failed)
            sanitise(microphone->cancelled.now, first, end, LOUDEST_INPUT * LOUDEST_INPUT);
        else
            oto_copy(microphone->cancelled.now + first, microphone->mic.now + first, count);
        if (cancelled)
            copy_strided(cancelled + m, stride, microphone->cancelled.now + first, 1, count);
    }
}

void oto_ear_cancel(oto_ear *ear, const float *mic, float *cancelled, int first, int count) {
    if (count == OTO_HOP) /* constant bounds unroll */
        cancel(ear, mic, cancelled, 0, OTO_HOP);
    else
        cancel(ear, mic, cancelled, first, count);
}

void oto_ear_play(oto_ear *ear, float *forward, float *receiver, int first, int count) {
    oto_output_process(&ear->output, forward, ear->played.now + ear->padding, first, count);
    copy_strided(receiver, ear->settings.ears, ear->played.now + first, 1, count);
}

static void meter(const oto_ear *ear, float *power, const float *hop) {
    *power += ear->output.meter_weight * (oto_hop_dot(hop, hop) / OTO_HOP - *power);
}

void oto_ear_end_hop(oto_ear *ear, oto_chain_view chain) {
    const oto_loop_view loop = view_loop(ear, chain, 0);
    oto_output_end_hop(&ear->output, &loop, ear->played.now + ear->padding);
    track_advance(&ear->played);
    float loudest = 0;
    for (int m = 0; m < ear->settings.microphones; m++) {
        oto_microphone *microphone = &ear->microphones[m];
        meter(ear, &microphone->mic_power, microphone->mic.now);
        meter(ear, &microphone->cancelled_power, microphone->cancelled.now);
        loudest = oto_max(microphone->mic_power, loudest);
        track_advance(&microphone->mic);
        track_advance(&microphone->cancelled);
    }
    ear->watched = 0;
    while (ear->microphones[ear->watched].mic_power < DEAD * loudest)
        ear->watched++;
}

void oto_ear_status(const oto_ear *ear, oto_chain_view chain, oto_status *status) {
    const oto_output *output = &ear->output;
    const float gain = chain.volume * output->gain.reduction.to;
    float residual = 0;
    int estimate_length = 0;
    for (int m = 0; m < ear->settings.microphones; m++) {
        const oto_canceller *canceller = working_canceller(ear, m);
        residual = canceller ? oto_max(canceller->residual, residual) : residual;
        estimate_length = oto_max_int(oto_ear_estimate(ear, m, NULL, 0, 0), estimate_length);
    }
    const float loop_gain = residual * gain * chain.stage_gain;
    *status = (oto_status){.mic_power = ear->microphones[ear->watched].mic_power,
                           .cancelled_power = ear->microphones[ear->watched].cancelled_power,
                           .receiver_power = output->power,
                           .gain = gain,
                           .stage_gain = chain.stage_gain,
                           .limiter = output->limiter.envelope,
                           .guard = output->guard.share,
                           .caution = view_loop(ear, chain, 0).attenuation,
                           .sustained = output->sustained.share,
                           .margin = loop_gain > 0 ? 1 / loop_gain : 0,
                           .sway = output->modulator.sections ? output->modulator.depth : 0,
                           .howls = output->guard.howls,
                           .estimate_length = estimate_length};
}

int oto_ear_estimate(const oto_ear *ear, int microphone, float *taps, int skip, int capacity) {
    const oto_canceller *canceller = working_canceller(ear, microphone);
    const int length = canceller ? canceller->length : 0;
    const int end = reference_delay(ear, microphone) + length;
    if (capacity > 0)
        oto_clear(taps, capacity);
    for (int tap = oto_max_int(end - length, skip); tap < oto_min_int(end, skip + capacity); tap++)
        taps[tap - skip] = canceller->filter[end - 1 - tap];
    return oto_max_int(end, 1);
}
