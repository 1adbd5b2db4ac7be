/* The default canceller: a Kalman filter with a full covariance over the path's taps, updated once
 * a hop by the prediction-error method. docs/canceller.md explains the parts; this file joins them.
 * Filters are stored last tap first, so filtering is correlation. */
#include "belief.h"
#include "steadiness.h"
#include "tail.h"
#include "whitener.h"

enum {
    EARLIER = 2 * OTO_HOP, /* samples that the weighting filter needs before a hop */
    MIC_MEMORY = OTO_HOP + EARLIER + OTO_WHITENER_REACH,
    CYCLE = 8 /* hops over which the occasional jobs are spread */
};
static const float NOISE_MEMORY_S = 0.0018f;
/* The noise is never taken as less than these shares of the sound before whitening, and of the
 * whitened regressor: past that the model is not to be believed. */
static const float LEAST_OF_SOUND = 1e-6f, LEAST_OF_REGRESSOR = 1e-3f;
/* Tonal sound fakes a loop power of about FAKED times its tonality. Up to HARMLESS, such a loop is
 * left alone, and so is the sound. */
static const float FAKED = 0.05f, HARMLESS = 0.04f, LOOP_MEMORY_S = 0.05f, TONAL_MEMORY_S = 0.5f;
static const float SWAY_TONALITY = 0.175f, SWAY_RELEASE = 0.85f, SWAY_LOOP_POWER = 0.15f;
static const float SWAY_MEMORY_S = 2;
static const float MOST_TONALITY = 0.3f; /* so that one vowel or one brief howl cannot start it */
static const float CAUTION = 100, CAUTION_RELEASE_S = 0.02f;
static const float SAVED_DOUBT = 1e-3f; /* of a cold start's, when starting from a saved path */
/* The believed residual's power: the doubt's peak over its mean, and what tonality squared adds. */
static const float PEAK_OVER_MEAN = 2.5f, BIAS = 0.45f;

typedef struct {
    oto_canceller base;
    const oto_vector *vector;
    oto_kalman_settings settings;
    float hop_s, prior_share;
    int cycle, howls;
    unsigned next_hop;
    bool skipped;       /* the covariance's step, in the last hop */
    float load_a_power; /* of the regressor, at its last step */
    float noise_power, loop_power, tonality, loop_tonality, trust;
    bool tonal;
    float feedback[OTO_HOP], echoes[OTO_HOP];
    float direct[MIC_MEMORY]; /* the microphone less the room's echoes */
    oto_whitener whitener;
    oto_half_white half_white_reference, half_white_direct;
    oto_weighting weighting;
    oto_steadiness steadiness;
    oto_change change;
    oto_belief belief;
    oto_tail tail;
    _Alignas(64) float filter[OTO_MAX_FILTER]; /* the tail, then the Kalman taps */
    _Alignas(64) float covariance[];
} kalman;

static int states_for(const oto_kalman_settings *settings) {
    return oto_min_int(oto_whole_hops(settings->lead + settings->taps), OTO_MAX_STATES);
}

static void cancel(oto_canceller *base, const oto_span *span);

/* Also how a diverged filter resets itself. */
static void start(kalman *self, const oto_vector *vector, oto_kalman_settings settings,
                  const float *path, int path_length) {
    const int states = states_for(&settings), rate_hz = settings.rate_hz;
    const int beyond = oto_max_int(settings.lead + settings.taps - states, 0) + settings.tail;
    const int tail =
        oto_min_int((beyond + OTO_TAIL_PART - 1) / OTO_TAIL_PART * OTO_TAIL_PART, OTO_MAX_TAIL);
    memset(self, 0, sizeof *self + (size_t)(states * states) * sizeof(float));
    self->base = (oto_canceller){.cancel = cancel,
                                 .filter = self->filter,
                                 .length = tail + states,
                                 .lead = settings.lead,
                                 .attenuation = 1};
    self->vector = vector;
    self->settings = settings;
    self->hop_s = (float)OTO_HOP / (float)rate_hz;
    self->prior_share = path_length ? SAVED_DOUBT : 1;
    for (int tap = 0; tap < oto_min_int(path_length, tail + states); tap++)
        self->filter[tail + states - 1 - tap] = path[tap];
    oto_whitener_init(&self->whitener, vector, rate_hz);
    oto_weighting_init(&self->weighting, vector, rate_hz);
    oto_steadiness_init(&self->steadiness, vector, rate_hz);
    oto_change_init(&self->change, vector, rate_hz);
    oto_belief_init(&self->belief, vector, rate_hz, states, settings.lead, self->covariance);
    oto_copy(self->belief.mean, self->filter + tail, states);
    if (path_length)
        self->belief.age_s = 1;
    oto_copy(self->belief.settled, self->belief.mean, states);
    oto_tail_init(&self->tail, vector, rate_hz, self->filter, tail);
}

static void smooth(float *mean, float value, float weight) {
    *mean += oto_min(weight, 1) * (value - *mean);
}

/* Whitens the hop, listens to it, and weights it. */
static void prepare(kalman *self, const oto_span *span, oto_observation *seen) {
    const oto_vector *vector = self->vector;
    const int states = seen->states, width = states + OTO_HOP;
    const float gain_power = span->gain * span->gain;
    float regressor[OTO_MAX_WHITENED], mic[EARLIER + OTO_HOP], feedback[OTO_HOP], errors[OTO_HOP];
    oto_whitener_fit(&self->whitener, span->cancelled + OTO_HOP, span->loop, self->cycle == 0);
    oto_whiten(&self->whitener, &self->half_white_reference, span->reference + OTO_HOP,
               EARLIER + width, regressor);
    oto_whiten(&self->whitener, &self->half_white_direct, self->direct + MIC_MEMORY,
               EARLIER + OTO_HOP, mic);
    const float *oldest = regressor + 1 + EARLIER; /* that meets the path in this hop */
    vector->correlate(feedback, OTO_HOP, seen->path, states, oldest);
    for (int i = 0; i < OTO_HOP; i++)
        errors[i] = mic[EARLIER + i] - feedback[i];

    /* Noise that is believed at once when it rises, so the filter learns as sounds die away. */
    const float error_power = oto_hop_dot(errors, errors) / OTO_HOP;
    const float played = vector->dot(oldest - 1, oldest - 1, width) / (float)width / gain_power;
    smooth(&self->noise_power, error_power, self->hop_s / NOISE_MEMORY_S);
    const float noise = oto_max(error_power, self->noise_power) + LEAST_OF_REGRESSOR * played +
                        LEAST_OF_SOUND * oto_hop_dot(span->cancelled, span->cancelled) / OTO_HOP +
                        1e-24f;
    const float scale = 1 / sqrtf(noise);
    for (int i = 0; i < OTO_HOP; i++)
        errors[i] *= scale;
    oto_weighting_listen(&self->weighting, errors, span->loop + states);
    /* The loop power as the sound meets it. It stands still while nothing is played. */
    self->loop_power += (oto_hop_dot(feedback, feedback) / OTO_HOP - played * self->loop_power) /
                        (played + 0.1f * noise) * self->hop_s / LOOP_MEMORY_S;

    float taps[OTO_WEIGHTING_TAPS], weighted[OTO_MAX_STATES + OTO_HOP];
    for (int i = 0; i < OTO_WEIGHTING_TAPS; i++)
        taps[i] = scale * self->weighting.taps[i];
    const int first = EARLIER - (OTO_WEIGHTING_TAPS - 1);
    vector->correlate(weighted, width, taps, OTO_WEIGHTING_TAPS, regressor + first);
    oto_copy(seen->regressor, weighted + 1, width - 1);
    seen->regressor[width - 1] = 0;
    vector->correlate(seen->errors, OTO_HOP, taps, OTO_WEIGHTING_TAPS, mic + first);
    vector->correlate(seen->feedback, OTO_HOP, seen->path, states, seen->regressor);
    for (int i = 0; i < OTO_HOP; i++)
        seen->errors[i] -= seen->feedback[i];
    vector->correlate(seen->gradient, states, seen->errors, OTO_HOP, seen->regressor);
    seen->regressor_power = vector->dot(seen->regressor, seen->regressor, width) / (float)width;
}

/* Once the filter has settled, one hop changes the covariance very little. Then every other hop
 * leaves it alone, which halves the work and makes time for the occasional jobs. */
static bool learn(kalman *self, const oto_observation *seen, bool urgent) {
    const bool twice = self->skipped;
    const bool light = self->load_a_power * seen->regressor_power < OTO_LIGHT_LOAD / 2;
    self->skipped = self->cycle % 2 == 0 && light && !urgent && !twice;
    if (self->skipped) {
        self->vector->descend(self->belief.mean, self->covariance, seen->states, seen->gradient);
        return true;
    }
    const float load = self->vector->observe(self->belief.mean, self->covariance, seen->states,
                                             seen->regressor, seen->errors, twice);
    /* Silence tells nothing of the load that a sound would bring. */
    self->load_a_power = (load + OTO_LIGHT_LOAD * 1e-3f) / (seen->regressor_power + 1e-20f);
    return !isnan(load);
}

static void reweigh(kalman *self, float gain) {
    float path_lags[OTO_BAND_LAGS], doubt_lags[OTO_BAND_LAGS];
    oto_belief_lags(&self->belief, path_lags, doubt_lags);
    oto_weighting_design(&self->weighting, path_lags, doubt_lags, gain);
}

/* What to subtract, and what to ask of the forward path. */
static void conclude(kalman *self, const oto_observation *seen) {
    const oto_weighting *weighting = &self->weighting;
    oto_canceller *base = &self->base;
    const float young_s = self->belief.age_s + 0.1f;
    smooth(&self->tonality, oto_max(weighting->tonality, seen->steady),
           self->hop_s / oto_min(TONAL_MEMORY_S, young_s));
    smooth(&self->loop_tonality,
           oto_min(oto_max(weighting->loop_tonality, seen->steady), MOST_TONALITY),
           self->hop_s / oto_min(SWAY_MEMORY_S, young_s));
    self->tonal = self->loop_tonality > SWAY_TONALITY * (self->tonal ? SWAY_RELEASE : 1);
    base->wants_modulation = self->tonal && self->loop_power > SWAY_LOOP_POWER;

    const float faked = oto_min(FAKED * self->tonality, HARMLESS);
    const float suspect = oto_min(faked / (self->loop_power + 1e-20f), 1);
    self->trust = 1 - suspect * suspect * suspect * suspect;
    float shrunk[OTO_MAX_STATES + OTO_SIEVE_TAPS];
    oto_clear(shrunk, seen->states + OTO_SIEVE_TAPS);
    oto_belief_shrink(&self->belief, self->trust, shrunk + OTO_SIEVE_TAPS / 2);
    self->vector->correlate(self->filter + self->tail.length, seen->states, weighting->sieve,
                            OTO_SIEVE_TAPS, shrunk);

    const float jump = self->change.jump * seen->path_energy * seen->gain * seen->gain;
    const float released = base->attenuation * (1 + self->hop_s / CAUTION_RELEASE_S);
    base->attenuation = oto_clamp(1 / sqrtf(1 + CAUTION * jump), 0.01f, released);
    const float ignored = (1 - self->trust) * (1 - self->trust) * weighting->peak_loop_power;
    const float bias = BIAS * self->loop_tonality * self->loop_tonality;
    base->residual =
        sqrtf(PEAK_OVER_MEAN * weighting->peak_doubt + bias + ignored + jump) / seen->gain;
}

static void adapt(kalman *self, const oto_span *span) {
    const oto_vector *vector = self->vector;
    oto_belief *belief = &self->belief;
    oto_observation seen;
    seen.states = belief->states;
    seen.path = belief->mean;
    seen.path_energy = vector->dot(belief->mean, belief->mean, belief->states);
    seen.gain = span->gain;
    seen.tonality = self->weighting.tonality;
    seen.steady = oto_steadiness_update(&self->steadiness, span->cancelled);
    if (self->prior_share > 0) {
        self->loop_power = seen.path_energy * span->gain * span->gain;
        self->howls = span->howls;
        oto_belief_doubt(belief, &self->change, span->gain, self->prior_share);
        self->prior_share = 0;
    }
    if (span->howls != self->howls) { /* the estimate was wrong where it could not tell */
        self->howls = span->howls;
        oto_belief_doubt(belief, &self->change, span->gain, 1);
    }

    if (span->hop != self->next_hop)
        self->cycle = 0; /* what the whitener remembers is stale */
    self->next_hop = span->hop + 1;

    prepare(self, span, &seen);
    oto_change_listen(&self->change, &seen);
    const bool urgent = self->change.urgent;
    oto_belief_drift(belief, &self->change, span->gain, self->cycle == CYCLE / 2);
    if (self->tail.length)
        oto_tail_adapt(&self->tail, &seen, self->weighting.peak_doubt, self->trust, self->filter);
    if (!learn(self, &seen, urgent) || !isfinite(self->loop_power + self->tail.variance)) {
        start(self, vector, self->settings, NULL, 0);
        return;
    }
    if (self->cycle % (CYCLE / 2) == 2)
        reweigh(self, span->gain);
    conclude(self, &seen);
    self->cycle = (self->cycle + 1) % CYCLE;
}

static void cancel(oto_canceller *base, const oto_span *span) {
    kalman *self = (kalman *)base;
    const int tail = self->tail.length, states = self->belief.states;
    const int end = span->first + span->count;
    float *direct = self->direct + MIC_MEMORY - OTO_HOP;
    if (span->first == 0) {
        const float *oldest = span->reference - (base->length - 1);
        self->vector->correlate(self->echoes, OTO_HOP, self->filter, tail, oldest);
        self->vector->correlate(self->feedback, OTO_HOP, self->filter + tail, states,
                                oldest + tail);
        oto_make_room(self->direct, MIC_MEMORY);
    }
    for (int i = span->first; i < end; i++) {
        direct[i] = span->mic[i] - self->echoes[i];
        span->cancelled[i] = direct[i] - self->feedback[i];
    }
    if (end < OTO_HOP)
        return;
    if (span->adapting)
        adapt(self, span);
    else
        base->attenuation = 1;
}

oto_canceller *oto_kalman_create(const oto_vector *vector, const oto_kalman_settings *settings,
                                 const float *path, int path_length) {
    if (settings->taps < 1 || settings->lead < 0 || settings->tail < 0)
        return NULL;
    const int states = states_for(settings);
    kalman *self = oto_allocate(sizeof *self + (size_t)(states * states) * sizeof(float));
    if (!self)
        return NULL;
    start(self, vector, *settings, path, path_length);
    return &self->base;
}
