#include "ear.h"

enum { SLIDE = 4096 }; /* samples between moves of a track back to its buffer's start */
static const float LOUDEST_INPUT = 64;
static const double METER_S = 0.1;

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

static float stage_gain(const oto_ear *ear) { return ear->stage ? ear->stage->peak_gain : 1; }
static float caution(const oto_ear *ear) { return ear->canceller ? ear->canceller->caution : 1; }

/* From the output to the canceller's tap 0. */
static int reference_delay(const oto_ear *ear) {
    return oto_max_int(ear->round_trip - (ear->canceller ? ear->canceller->lead : 0), 0);
}

static void set_padding(oto_ear *ear, int padding) {
    const int least = oto_max_int(OTO_HOP - reference_delay(ear), 0);
    padding = oto_max_int(oto_min_int(padding, ear->settings.max_padding), least);
    oto_modulator_fit(&ear->sway, padding - least);
    padding -= ear->sway.sections;
    if (padding > ear->padding)
        oto_clear(ear->played.now + ear->padding, padding - ear->padding);
    ear->padding = padding;
}

bool oto_ear_init(oto_ear *ear, const oto_engine_settings *settings, int index) {
    *ear = (oto_ear){.settings = *settings,
                     .canceller = settings->cancellers[index],
                     .stage = settings->stages[index],
                     .round_trip = settings->round_trip,
                     .meter_weight = (float)(OTO_HOP / (METER_S * settings->rate_hz))};
    oto_gain_init(&ear->gain, settings->rate_hz, settings->gain);
    oto_modulator_init(&ear->sway, settings->rate_hz);
    oto_limiter_init(&ear->limiter, settings->rate_hz, settings->lookahead, settings->ceiling);
    oto_guard_init(&ear->guard, settings->rate_hz);
    oto_sustained_init(&ear->exposure, settings->rate_hz, settings->sustained);
    oto_recovery_init(&ear->brake, settings->rate_hz);
    if (!track_init(&ear->mic, OTO_HISTORY, OTO_HOP) ||
        !track_init(&ear->cancelled, OTO_HISTORY, OTO_HOP) ||
        !track_init(&ear->played, OTO_HISTORY + settings->max_round_trip,
                    settings->max_padding + 2 * OTO_HOP))
        return false;
    set_padding(ear, settings->padding);
    return true;
}

void oto_ear_free(oto_ear *ear) {
    oto_destroy(ear->mic.buffer);
    oto_destroy(ear->cancelled.buffer);
    oto_destroy(ear->played.buffer);
}

void oto_ear_apply(oto_ear *ear, oto_command *command) {
    const double value = command->value;
    switch (command->kind) {
    case OTO_SET_GAIN:
        ear->gain.wanted = oto_clamp((float)value, 1e-6f, 1e6f);
        break;
    case OTO_SET_CAP:
        ear->gain.cap = (float)value;
        break;
    case OTO_SET_MUTE:
        ear->gain.muted = value != 0;
        break;
    case OTO_SET_DIP:
        ear->gain.dipped = value != 0;
        break;
    case OTO_SET_FREEZE:
        ear->frozen = value != 0;
        break;
    case OTO_SET_PADDING:
        set_padding(ear, (int)value);
        break;
    case OTO_SET_ROUND_TRIP:
        ear->round_trip = oto_min_int(oto_max_int((int)value, 0), ear->settings.max_round_trip);
        set_padding(ear, ear->padding + ear->sway.sections);
        break;
    case OTO_SET_BRAKE:
        oto_recovery_set_mode(&ear->brake, (oto_brake_mode)value, ear->round_trip);
        if (value == OTO_BRAKE_JUDGE &&
            ear->brake.floor > 0) /* it, not a lifted cap, sets the pace */
            ear->gain.capped = oto_min(ear->gain.cap / (ear->gain.volume.to * stage_gain(ear)), 1);
        break;
    case OTO_SET_BRAKE_GAIN:
        ear->brake.floor = oto_clamp((float)value, 1e-9f, 1e9f);
        break;
    case OTO_SET_BRAKE_BAND:
        oto_recovery_set_band(&ear->brake, (float)value);
        break;
    case OTO_SET_CANCELLER:
        ear->canceller = command->pointer;
        set_padding(ear, ear->padding + ear->sway.sections);
        break;
    case OTO_RETUNE_STAGE:
        if (ear->stage)
            ear->stage->retune(ear->stage, command->pointer);
        break;
    case OTO_PLAY:
        ear->probe = command->pointer;
        ear->probe_left = (int)value;
        ear->probe_wait = ear->sway.sections; /* it skips that part of the padding */
        break;
    case OTO_READ_STATUS:
        oto_ear_status(ear, command->pointer);
        break;
    case OTO_READ_ESTIMATE:
        command->value = oto_ear_estimate(ear, command->pointer, 0,
                                          ear->settings.max_round_trip + OTO_MAX_FILTER);
        break;
    }
}

static void update_brake(oto_ear *ear) {
    if (ear->brake.floor == 0 && ear->brake.mode == OTO_BRAKE_FREE && ear->brake.share == 1)
        return;
    /* Without the canceller's caution, which a shifted loop would itself call up. */
    const float gain = ear->gain.volume.to * ear->gain.capped * stage_gain(ear) * ear->guard.share *
                       ear->exposure.share;
    const bool ringing =
        oto_limiter_active(&ear->limiter) || ear->guard.testing || caution(ear) < 0.7f;
    oto_recovery_update(&ear->brake, ear->mic.now - OTO_HOP, ear->cancelled.now - OTO_HOP, gain,
                        ringing, ear->round_trip);
}

static void begin_hop(oto_ear *ear) {
    oto_gain *gain = &ear->gain;
    update_brake(ear);
    oto_gain_update(gain, stage_gain(ear),
                    ear->guard.share * ear->exposure.share * caution(ear) * ear->brake.share);
    oto_modulator_update(&ear->sway,
                         ear->canceller && ear->canceller->wants_modulation && !ear->frozen);
    ear->span = (oto_span){
        .reference = ear->played.now - reference_delay(ear),
        .hop = ear->span.hop + 1,
        .mic = ear->mic.now,
        .cancelled = ear->cancelled.now,
        .loop = ear->sway.sections + ear->limiter.lookahead + ear->padding + reference_delay(ear),
        .gain = gain->volume.to * stage_gain(ear),
        .howls = ear->guard.proven_howls,
        .adapting = !ear->frozen && ear->brake.mode == OTO_BRAKE_FREE,
        .limiting = oto_limiter_active(&ear->limiter) || (ear->stage && ear->stage->limiting)};
}

static void meter(const oto_ear *ear, float *power, const float *hop) {
    *power += ear->meter_weight * (oto_hop_dot(hop, hop) / OTO_HOP - *power);
}

static void end_hop(oto_ear *ear) {
    const float *limited = ear->played.now + ear->padding;
    meter(ear, &ear->mic_power, ear->mic.now);
    meter(ear, &ear->cancelled_power, ear->cancelled.now);
    meter(ear, &ear->receiver_power, limited);
    oto_sustained_update(&ear->exposure, ear->receiver_power,
                         oto_hop_dot(limited, limited) / OTO_HOP);
    if (ear->settings.guard)
        oto_guard_update(&ear->guard,
                         &(oto_guard_view){.input = ear->cancelled.now,
                                           .output = limited,
                                           .limiter = &ear->limiter,
                                           .squeeze_db = ear->stage ? ear->stage->squeeze_db : 0,
                                           .delay = ear->sway.sections + ear->limiter.lookahead +
                                                    ear->padding + ear->round_trip,
                                           .curable = ear->canceller && !ear->frozen});
    track_advance(&ear->mic);
    track_advance(&ear->cancelled);
    track_advance(&ear->played);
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

static inline void process(oto_ear *ear, const float *mic, float *receiver, float *cancelled,
                           int first, int count) {
    const int end = first + count, stride = ear->settings.ears;
    copy_strided(ear->mic.now + first, 1, mic, stride, count);
    sanitise(ear->mic.now, first, end, LOUDEST_INPUT);
    if (ear->canceller) {
        ear->span.first = first;
        ear->span.count = count;
        ear->canceller->cancel(ear->canceller, &ear->span);
        sanitise(ear->cancelled.now, first, end, LOUDEST_INPUT * LOUDEST_INPUT);
    } else {
        oto_copy(ear->cancelled.now + first, ear->mic.now + first, count);
    }

    float forward[OTO_HOP];
    oto_ramp_apply(ear->gain.volume, ear->cancelled.now, forward, first, end);
    if (ear->stage)
        ear->stage->process(ear->stage, forward + first, first, count);
    oto_ramp_apply(ear->gain.reduction, forward, forward, first, end);
    oto_modulator_process(&ear->sway, forward, first, end);
    for (int i = first; i < end && ear->probe_left > 0; i++)
        if (ear->probe_wait > 0) {
            ear->probe_wait--;
        } else {
            forward[i] += *ear->probe++;
            ear->probe_left--;
        }
    oto_limiter_process(&ear->limiter, forward, ear->played.now + ear->padding, first, count);

    copy_strided(receiver, stride, ear->played.now + first, 1, count);
    if (cancelled)
        copy_strided(cancelled, stride, ear->cancelled.now + first, 1, count);
}

void oto_ear_process(oto_ear *ear, const float *mic, float *receiver, float *cancelled, int first,
                     int count) {
    if (first == 0)
        begin_hop(ear);
    if (count == OTO_HOP) /* constant bounds unroll */
        process(ear, mic, receiver, cancelled, 0, OTO_HOP);
    else
        process(ear, mic, receiver, cancelled, first, count);
    if (first + count == OTO_HOP)
        end_hop(ear);
}

void oto_ear_status(const oto_ear *ear, oto_status *status) {
    float gain = ear->gain.volume.to * ear->gain.reduction.to;
    float loop_gain = ear->canceller ? ear->canceller->residual * gain * stage_gain(ear) : 0;
    *status = (oto_status){.mic_power = ear->mic_power,
                           .cancelled_power = ear->cancelled_power,
                           .receiver_power = ear->receiver_power,
                           .gain = gain,
                           .limiter = ear->limiter.envelope,
                           .guard = ear->guard.share,
                           .caution = caution(ear),
                           .sustained = ear->exposure.share,
                           .margin = loop_gain > 0 ? 1 / loop_gain : 0,
                           .sway = ear->sway.sections ? ear->sway.depth : 0,
                           .howls = ear->guard.howls,
                           .estimate_length = oto_ear_estimate(ear, NULL, 0, 0)};
}

int oto_ear_estimate(const oto_ear *ear, float *taps, int skip, int capacity) {
    const int length = ear->canceller ? ear->canceller->length : 0;
    const int end = reference_delay(ear) + length;
    if (capacity > 0)
        oto_clear(taps, capacity);
    for (int tap = oto_max_int(end - length, skip); tap < oto_min_int(end, skip + capacity); tap++)
        taps[tap - skip] = ear->canceller->filter[end - 1 - tap];
    return oto_max_int(end, 1);
}
