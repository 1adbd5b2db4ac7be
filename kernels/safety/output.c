#include "output.h"

static const double METER_S = 0.1, ECHO_S = 0.02;

void oto_output_init(oto_output *output, const oto_engine_settings *settings) {
    *output = (oto_output){.rate_hz = settings->rate_hz,
                           .guarded = settings->guard,
                           .highest_ceiling = settings->ceiling,
                           .highest_sustained = settings->sustained,
                           .mute_fade = (int)(OTO_FADE_OUT_S * settings->rate_hz),
                           .meter_weight = (float)(OTO_HOP / (METER_S * settings->rate_hz))};
    oto_gain_init(&output->gain, settings->rate_hz, settings->fade_in);
    oto_modulator_init(&output->modulator, settings->rate_hz);
    oto_limiter_init(&output->limiter, settings->rate_hz, settings->lookahead, settings->ceiling);
    oto_limiter_hold_true_peaks(&output->limiter);
    oto_guard_init(&output->guard, settings->vector, settings->rate_hz);
    oto_sustained_init(&output->sustained, settings->rate_hz, settings->sustained);
    oto_recovery_init(&output->recovery, settings->rate_hz);
}

static float chain_gain(const oto_loop_view *loop) {
    return loop->chain.volume * loop->chain.stage_gain;
}

/* A mute does not wait for the delay: it fades the sound where it leaves, and keeps that silent
 * until the gain, further upstream, has fallen too. */
static void fade_out(oto_output *output, float *samples, int count) {
    for (int i = 0; i < count && output->mute_left > 0; i++, output->mute_left--)
        samples[i] *= 1 - oto_ease((float)output->since_mute++ / (float)output->mute_fade);
}

static bool audible(const float *samples, int count) {
    for (int i = 0; i < count; i++)
        if (samples[i] != 0)
            return true;
    return false;
}

static void mute(oto_output *output, const oto_loop_view *loop, float *unplayed) {
    const int padding = loop->padding;
    output->gain.fading_out = true;
    if (!oto_gain_audible(&output->gain) && output->probe_left == 0 && !audible(unplayed, padding))
        return;
    output->probe_left = oto_min_int(output->probe_left, output->mute_fade);
    const int silence = output->mute_fade + oto_output_latency(output) + 2 * OTO_HOP;
    if (output->mute_left == 0) {
        output->since_mute = 0;
        output->mute_left = padding;
        fade_out(output, unplayed, padding);
    }
    output->mute_left = silence;
    output->echo_left = silence + loop->round_trip + (int)(ECHO_S * output->rate_hz);
}

static void set_sustained(oto_output *output, float limit) {
    const float highest = output->highest_sustained;
    const oto_sustained was = output->sustained;
    oto_sustained_init(&output->sustained, output->rate_hz,
                       highest > 0 && !(limit > 0 && limit < highest) ? highest : limit);
    output->sustained.mean_power = was.mean_power;
    output->sustained.share = output->sustained.limit_power > 0 ? was.share : 1;
}

void oto_output_apply(oto_output *output, const oto_command *command, const oto_loop_view *loop,
                      float *unplayed) {
    const double value = command->value;
    switch (command->kind) {
    case OTO_SET_CAP:
        output->gain.cap = (float)value;
        break;
    case OTO_SET_MUTE:
        output->gain.muted = value != 0;
        if (output->gain.muted)
            mute(output, loop, unplayed);
        break;
    case OTO_SET_DIP:
        output->gain.dipped = value != 0;
        break;
    case OTO_SET_CEILING:
        output->limiter.ceiling = oto_min((float)value, output->highest_ceiling);
        break;
    case OTO_SET_SUSTAINED:
        set_sustained(output, (float)value);
        break;
    case OTO_SET_BRAKE:
        oto_recovery_set_mode(&output->recovery, (oto_brake_mode)value, loop->round_trip);
        /* The recovery, not a lifted cap, sets the pace. */
        if (value == OTO_BRAKE_JUDGE && output->recovery.floor > 0)
            output->gain.capped = oto_min(output->gain.cap / chain_gain(loop), 1);
        break;
    case OTO_SET_BRAKE_GAIN:
        output->recovery.floor = oto_clamp((float)value, 1e-9f, 1e9f);
        break;
    case OTO_SET_BRAKE_BAND:
        oto_recovery_set_band(&output->recovery, (float)value);
        break;
    case OTO_PLAY:
        output->probe = command->pointer;
        output->probe_left = (int)value;
        output->ducking = oto_from_db(-command->parameter);
        output->probe_wait = output->modulator.sections; /* it skips that part of the padding */
        break;
    default:
        break;
    }
}

static void update_recovery(oto_output *output, const oto_loop_view *loop) {
    oto_recovery *recovery = &output->recovery;
    if (recovery->floor == 0 && recovery->mode == OTO_BRAKE_FREE && recovery->share == 1)
        return;
    /* Without the cancellers' attenuation, which a shifted loop would itself call up. */
    const float gain =
        chain_gain(loop) * output->gain.capped * output->guard.share * output->sustained.share;
    /* Time in the limiter is no sign of it: any loud sound brings that. */
    const bool ringing = output->guard.testing || loop->attenuation < 0.7f;
    oto_recovery_update(recovery, loop->mic, loop->cancelled, gain, ringing, loop->round_trip);
}

void oto_output_begin_hop(oto_output *output, const oto_loop_view *loop) {
    update_recovery(output, loop);
    output->echo_left = oto_max_int(output->echo_left - OTO_HOP, 0);
    float cap = output->gain.cap;
    if (loop->failed && output->recovery.floor > 0)
        cap = oto_min(cap, output->recovery.floor);
    oto_gain_update(&output->gain, cap / chain_gain(loop),
                    output->guard.share * output->sustained.share * loop->attenuation *
                        output->recovery.share * (output->probe_left > 0 ? output->ducking : 1));
    oto_modulator_update(&output->modulator, loop->wants_modulation);
}

static inline void process(oto_output *output, float *forward, float *limited, int first,
                           int count) {
    const int end = first + count;
    oto_ramp_apply(output->gain.reduction, forward, forward, first, end);
    oto_modulator_process(&output->modulator, forward, first, end);
    oto_jitter_apply(&output->guard.jitter, forward, first, end);
    for (int i = first; i < end && output->probe_left > 0; i++)
        if (output->probe_wait > 0) {
            output->probe_wait--;
        } else {
            forward[i] += *output->probe++;
            output->probe_left--;
        }
    oto_limiter_process(&output->limiter, forward, limited, first, count);
    fade_out(output, limited + first, count);
}

void oto_output_process(oto_output *output, float *forward, float *limited, int first, int count) {
    if (count == OTO_HOP) /* constant bounds unroll */
        process(output, forward, limited, 0, OTO_HOP);
    else
        process(output, forward, limited, first, count);
}

void oto_output_end_hop(oto_output *output, const oto_loop_view *loop, const float *limited) {
    const float power = oto_hop_dot(limited, limited) / OTO_HOP;
    output->power += output->meter_weight * (power - output->power);
    oto_sustained_update(&output->sustained, output->power, power);
    if (!output->guarded)
        return;
    const int delay = output->limiter.lookahead + loop->padding + loop->round_trip;
    const oto_guard_view view = {.input = loop->cancelled,
                                 .delay = delay,
                                 .loop = loop->chain.latency + output->modulator.sections + delay,
                                 .limited = output->limiter.envelope * output->sustained.share,
                                 .squeeze_db = loop->chain.squeeze_db,
                                 .limiting =
                                     loop->chain.limiting || oto_limiter_active(&output->limiter),
                                 .adapting = loop->adapting};
    oto_guard_update(&output->guard, &view);
}
