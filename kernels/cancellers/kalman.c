/* The default canceller: a Kalman filter with a full covariance over the path's taps, updated once
 * a hop by the prediction-error method. docs/canceller.md explains the parts; this file joins them.
 * Filters are stored last tap first, so filtering is correlation.
 *
 * An ear's microphones hear one receiver. They share the sound's model, and so the regressor and
 * the covariance; each has its own path. */
#include "covariance.h"
#include "distortion.h"
#include "evidence.h"
#include "ringing.h"
#include "steadiness.h"
#include "tail.h"
#include "whitener.h"

enum {
    EARLIER = 2 * OTO_HOP, /* samples that the weighting filter needs before a hop */
    MIC_MEMORY = OTO_HOP + EARLIER + OTO_WHITENER_REACH,
    REFERENCE_MEMORY = OTO_MAX_FILTER + OTO_HOP
};
/* The occasional jobs each have a hop of the cycle, so that no hop is much dearer than another.
 * They take the even hops, where the Kalman step waits if it can. */
enum {
    APPLY_WHITENER = 0,
    SHRINK = 2, /* and half a cycle later; one hop later for each microphone after the first */
    MEASURE_SPECTRA = 4,
    REWEIGH = 6,
    DRIFT = 8,
    MEASURE_SOUND = 12,
    SOLVE_WHITENER = 14,
    CYCLE = 16
};
static const float NOISE_MEMORY_S = 0.0018f;
/* The noise is never taken as less than these shares of the sound before whitening, and of the
 * whitened regressor: past that the model is not to be believed. */
static const float LEAST_OF_SOUND = 1e-6f, LEAST_OF_REGRESSOR = 1e-3f;
static const float ATTENUATION = 300, ATTENUATION_RELEASE_S = 0.02f;
static const float RING_DOUBT =
    0.04f; /* of a cold start's, for each unit of the ringing's loop power */
/* The believed residual's power: the doubt's peak over its mean, and what tonality squared adds. */
static const float PEAK_OVER_MEAN = 2.5f, BIAS = 0.45f;
/* A microphone with this share of another's power is taken for dead. */
static const float DEAD = 0.01f, LEVEL_MEMORY_S = 0.1f;
/* The whitener is fitted to the leader, so it leaves more correlation in the others. */
static const float FOLLOWER_CHANCE = 1.5f;

typedef struct kalman kalman;

typedef struct {
    oto_canceller base;
    kalman *ear;
    const float *cancelled;                /* this hop's, with its past */
    float power, noise_power, error_power; /* as it is, whitened, and weighted too */
    float feedback[OTO_HOP];
    float direct[MIC_MEMORY]; /* the microphone less the room's echoes */
    oto_half_white half_white;
    oto_evidence evidence;
    oto_change change;
    oto_tail tail;
    _Alignas(64) float padded_path[OTO_HOP + 2 * OTO_MAX_STATES];
    oto_taps shares, dropped;     /* of the path: what is believed, and what tones may have faked */
    float filter[OTO_MAX_FILTER]; /* the tail, then the Kalman taps */
} microphone;

struct kalman {
    microphone front, *microphones[OTO_MAX_MICROPHONES];
    int count, leader; /* the leader's sound is the one modelled */
    const oto_vector *vector;
    oto_kalman_settings settings;
    float hop_s;
    int states, job, howls;
    unsigned next_hop;
    bool started;
    float path_lags[OTO_BAND_LAGS], doubt_lags[OTO_BAND_LAGS];
    oto_whitener whitener;
    oto_half_white half_white_reference;
    oto_weighting weighting;
    oto_steadiness steadiness;
    oto_ringing ringing;
    oto_distortion distortion;
    /* The reference with the receiver's distortion, up to this hop's end; and its last hop without.
     */
    float *reference_end, references[REFERENCE_MEMORY + OTO_SLIDE], drive[OTO_HOP];
    int reference_start;
    oto_covariance covariance;
    _Alignas(64) float matrix[];
};

static int states_for(const oto_kalman_settings *settings) {
    const int taps = oto_max_int(settings->lead + settings->taps, OTO_TAIL_BATCH - OTO_HOP);
    return oto_min_int(oto_whole_hops(taps), OTO_MAX_STATES);
}

static float *path_of(microphone *mic) { return mic->padded_path + OTO_HOP; }

static void cancel(oto_canceller *base, const oto_span *span);

static oto_canceller *add_microphone(kalman *self, microphone *mic, const float *path,
                                     int path_length) {
    const oto_kalman_settings *settings = &self->settings;
    const int states = self->states;
    const int tail =
        oto_tail_length(oto_max_int(settings->lead + settings->taps - states, 0) + settings->tail);
    memset(mic, 0, sizeof *mic);
    self->microphones[self->count++] = mic;
    mic->base = (oto_canceller){.cancel = cancel,
                                .filter = mic->filter,
                                .length = tail + states,
                                .lead = settings->lead,
                                .attenuation = 1};
    mic->ear = self;
    oto_evidence_init(&mic->evidence, settings->rate_hz);
    for (int tap = 0; tap < oto_min_int(path_length, tail + states); tap++)
        mic->filter[tail + states - 1 - tap] = path[tap];
    oto_copy(path_of(mic), mic->filter + tail, states);
    for (int i = 0; i < states; i++)
        mic->shares[i] = 1;
    oto_change_init(&mic->change, self->vector, settings->rate_hz, path_of(mic), states,
                    path_length > 0);
    oto_tail_init(&mic->tail, self->vector, settings->rate_hz, mic->filter, tail);
    return &mic->base;
}

static void start(kalman *self, const oto_vector *vector, oto_kalman_settings settings) {
    const int states = states_for(&settings), rate_hz = settings.rate_hz;
    memset(self, 0, sizeof *self + (size_t)(states * states) * sizeof(float));
    self->vector = vector;
    self->settings = settings;
    self->states = states;
    self->hop_s = (float)OTO_HOP / (float)rate_hz;
    oto_whitener_init(&self->whitener, vector, rate_hz);
    oto_weighting_init(&self->weighting, vector, rate_hz);
    oto_steadiness_init(&self->steadiness, vector, rate_hz);
    oto_distortion_init(&self->distortion, vector, rate_hz, states);
    oto_ringing_init(&self->ringing, vector, rate_hz);
    oto_covariance_init(&self->covariance, vector, rate_hz, states, settings.lead, self->matrix);
}

/* After the filter has diverged. */
static void restart(kalman *self) {
    microphone *microphones[OTO_MAX_MICROPHONES];
    const int count = self->count;
    memcpy(microphones, self->microphones, sizeof microphones);
    start(self, self->vector, self->settings);
    for (int m = 0; m < count; m++)
        add_microphone(self, microphones[m], NULL, 0);
}

/* The front microphone leads unless it is dead. */
static void choose_leader(kalman *self) {
    float loudest = 0;
    for (int m = 0; m < self->count; m++) {
        microphone *mic = self->microphones[m];
        oto_smooth(&mic->power, oto_hop_dot(mic->cancelled, mic->cancelled),
                   self->hop_s / LEVEL_MEMORY_S);
        loudest = oto_max(mic->power, loudest);
    }
    for (int m = self->count - 1; m >= 0; m--)
        if (self->microphones[m]->power >= DEAD * loudest)
            self->leader = m;
}

/* The whitened signals of one hop, each with EARLIER samples before what the hop needs. */
typedef struct {
    float reference[EARLIER + OTO_MAX_STATES + OTO_HOP],
        microphones[OTO_MAX_MICROPHONES][EARLIER + OTO_HOP];
} whitened;

static void whiten(kalman *self, const oto_span *span, whitened *white) {
    const oto_slow_step step = self->job == MEASURE_SOUND    ? OTO_SLOW_MEASURES
                               : self->job == SOLVE_WHITENER ? OTO_SLOW_SOLVES
                               : self->job == APPLY_WHITENER ? OTO_SLOW_APPLIES
                                                             : OTO_SLOW_RESTS;
    oto_whitener_fit(&self->whitener, self->microphones[self->leader]->cancelled + OTO_HOP,
                     span->loop, step);
    oto_whiten(&self->whitener, &self->half_white_reference, self->reference_end,
               EARLIER + self->states + OTO_HOP, white->reference);
    for (int m = 0; m < self->count; m++) {
        microphone *mic = self->microphones[m];
        oto_whiten(&self->whitener, &mic->half_white, mic->direct + MIC_MEMORY, EARLIER + OTO_HOP,
                   white->microphones[m]);
    }
}

/* Weighs the evidence of feedback, and measures the tonality. Returns the noise's variance. */
static float listen(kalman *self, const oto_span *span, const whitened *white) {
    const oto_vector *vector = self->vector;
    const int width = self->states + OTO_HOP;
    const float *oldest = white->reference + EARLIER;
    const float played =
        vector->dot(oldest, oldest, width) / (float)width / (span->gain * span->gain);
    float leaders_noise = 0;
    for (int m = 0; m < self->count; m++) {
        microphone *mic = self->microphones[m];
        float feedback[OTO_HOP], errors[OTO_HOP];
        vector->correlate(feedback, OTO_HOP, path_of(mic), self->states, oldest + 1);
        for (int i = 0; i < OTO_HOP; i++)
            errors[i] = white->microphones[m][EARLIER + i] - feedback[i];
        /* Noise that is believed at once when it rises, so the filter learns as sounds die away. */
        const float error_power = oto_hop_dot(errors, errors) / OTO_HOP;
        oto_smooth(&mic->noise_power, error_power, self->hop_s / NOISE_MEMORY_S);
        const float noise = oto_max(error_power, mic->noise_power) + LEAST_OF_REGRESSOR * played +
                            LEAST_OF_SOUND * oto_hop_dot(mic->cancelled, mic->cancelled) / OTO_HOP +
                            1e-24f;
        oto_evidence_listen(&mic->evidence, feedback, errors, noise, played);
        if (m != self->leader)
            continue;
        const float scale = 1 / sqrtf(leaders_noise = noise);
        for (int i = 0; i < OTO_HOP; i++)
            errors[i] *= scale;
        oto_weighting_listen(&self->weighting, errors, span->loop + self->states);
    }
    return leaders_noise;
}

/* Wind or a fault at one microphone must not pass for a change of path. */
static void match_noises(kalman *self, oto_observation *seen) {
    const int count = self->count;
    float noises[OTO_MAX_MICROPHONES];
    for (int m = 0; m < count; m++) {
        const float power = oto_hop_dot(seen[m].errors, seen[m].errors);
        oto_smooth(&self->microphones[m]->error_power, power, self->hop_s / NOISE_MEMORY_S);
        noises[m] = oto_max(power, self->microphones[m]->error_power);
    }
    const float most = noises[self->leader];
    for (int m = 0; m < count; m++)
        if (noises[m] > most)
            for (int i = 0; i < OTO_HOP; i++)
                seen[m].errors[i] *= sqrtf(most / noises[m]);
}

/* Weights the hop by band and by its noise, and compares each microphone with its path. */
static void observe(kalman *self, const whitened *white, float noise, float *regressor,
                    oto_taps *gradients, oto_observation *seen) {
    const oto_vector *vector = self->vector;
    const int states = self->states, width = states + OTO_HOP;
    const int first = EARLIER - (OTO_WEIGHTING_TAPS - 1);
    const float scale = 1 / sqrtf(noise);
    float taps[OTO_WEIGHTING_TAPS];
    for (int i = 0; i < OTO_WEIGHTING_TAPS; i++)
        taps[i] = scale * self->weighting.taps[i];
    vector->correlate(regressor, width, taps, OTO_WEIGHTING_TAPS, white->reference + first);
    seen->regressor = regressor + 1;
    seen->regressor_power = vector->dot(regressor, regressor, width) / (float)width;
    for (int m = 0; m < self->count; m++) {
        oto_observation *own = &seen[m];
        if (m > 0)
            *own = *seen;
        own->path = path_of(self->microphones[m]);
        own->path_energy = vector->dot(own->path, own->path, states);
        own->chance = m == self->leader ? 1 : FOLLOWER_CHANCE;
        own->gradient = gradients[m];
        vector->correlate(own->errors, OTO_HOP, taps, OTO_WEIGHTING_TAPS,
                          white->microphones[m] + first);
        vector->correlate(own->feedback, OTO_HOP, own->path, states, own->regressor);
        for (int i = 0; i < OTO_HOP; i++)
            own->errors[i] -= own->feedback[i];
    }
    match_noises(self, seen);
    for (int m = 0; m < self->count; m++)
        vector->correlate(gradients[m], states, seen[m].errors, OTO_HOP, seen->regressor);
}

/* At most one microphone's process noise is added in a hop: the one that has waited longest.
 * Returns whether it was urgent. */
static bool drift(kalman *self, float gain) {
    microphone *due = NULL;
    for (int m = 0; m < self->count; m++) {
        microphone *mic = self->microphones[m];
        if ((mic->change.noise.urgent || self->job == DRIFT) &&
            (!due || mic->change.noise.elapsed_s > due->change.noise.elapsed_s))
            due = mic;
    }
    const bool urgent = due && due->change.noise.urgent;
    if (due)
        oto_covariance_drift(&self->covariance, path_of(due), &due->change, gain);
    return urgent;
}

static void reweigh(kalman *self, float gain) {
    const float *path = path_of(self->microphones[self->leader]);
    if (self->job == MEASURE_SPECTRA) {
        self->vector->correlate(self->path_lags, OTO_BAND_LAGS, path, self->states, path);
        oto_covariance_lags(&self->covariance, self->doubt_lags);
    } else if (self->job == REWEIGH) {
        oto_weighting_design(&self->weighting, self->path_lags, self->doubt_lags, gain);
    }
}

static void publish_filter(kalman *self, int index) {
    microphone *mic = self->microphones[index];
    const int states = self->states;
    const float *path = path_of(mic);
    if (self->job % (CYCLE / 2) == SHRINK + index) {
        float padded[OTO_MAX_STATES + OTO_SIEVE_TAPS], *shrunk = padded + OTO_SIEVE_TAPS / 2;
        oto_clear(padded, states + OTO_SIEVE_TAPS);
        oto_covariance_shrink(&self->covariance, path, mic->shares);
        for (int i = 0; i < states; i++)
            shrunk[i] = mic->shares[i] * path[i];
        self->vector->correlate(mic->dropped, states, self->weighting.sieve, OTO_SIEVE_TAPS,
                                padded);
        self->vector->add_scaled(mic->dropped, shrunk, -1, states);
    }
    float *filter = mic->filter + mic->tail.length;
    for (int i = 0; i < states; i++)
        filter[i] = mic->evidence.trust * (mic->shares[i] * path[i] + mic->dropped[i]);
}

/* What to ask of the forward path, and what to report. */
static void advise(kalman *self, microphone *mic, const oto_observation *seen) {
    const oto_weighting *weighting = &self->weighting;
    const oto_evidence *evidence = &mic->evidence;
    oto_canceller *base = &mic->base;
    base->wants_modulation = evidence->wants_modulation;
    const float jump = mic->change.jump * seen->path_energy * seen->gain * seen->gain;
    const float feared = evidence->trust * ATTENUATION * jump;
    const float released = base->attenuation * (1 + self->hop_s / ATTENUATION_RELEASE_S);
    base->attenuation =
        oto_clamp(1 / sqrtf(1 + feared), 0.01f, oto_min(released, self->ringing.attenuation));
    const float ignored =
        (1 - evidence->trust) * (1 - evidence->trust) * weighting->peak_loop_power;
    const float bias = BIAS * evidence->loop_tonality * evidence->loop_tonality;
    base->residual =
        sqrtf(PEAK_OVER_MEAN * weighting->peak_doubt + bias + ignored + jump) / seen->gain;
}

/* The estimate was wrong where it could not tell. */
static void doubt(kalman *self, float share_of_prior) {
    oto_process_noise *noise = &self->microphones[self->leader]->change.noise;
    noise->like_prior += share_of_prior;
    noise->urgent = true;
    for (int m = 0; m < self->count; m++)
        oto_evidence_prove(&self->microphones[m]->evidence);
}

static void stop_ringing(kalman *self, const oto_span *span) {
    const float *cancelled[OTO_MAX_MICROPHONES];
    for (int m = 0; m < self->count; m++)
        cancelled[m] = self->microphones[m]->cancelled;
    const oto_evidence *evidence = &self->microphones[self->leader]->evidence;
    const float known = evidence->trust * evidence->loop_power;
    const float ring_power =
        oto_ringing_listen(&self->ringing, cancelled, self->count, span, known);
    if (ring_power > 0)
        doubt(self, RING_DOUBT * ring_power);
    if (span->howls != self->howls)
        doubt(self, 1);
    self->howls = span->howls;
}

static void begin(kalman *self, const oto_span *span) {
    for (int m = 0; m < self->count; m++) {
        microphone *mic = self->microphones[m];
        mic->evidence.loop_power =
            self->vector->dot(path_of(mic), path_of(mic), self->states) * span->gain * span->gain;
        if (mic->evidence.loop_power > 0)
            oto_evidence_prove(&mic->evidence);
    }
    self->howls = span->howls;
    self->started = true;
}

static void adapt(kalman *self, const oto_span *span) {
    microphone **microphones = self->microphones;
    const int count = self->count;
    choose_leader(self);
    if (!self->started)
        begin(self, span);
    if (span->hop != self->next_hop)
        self->job = APPLY_WHITENER; /* what the whitener remembers is stale */
    self->next_hop = span->hop + 1;

    whitened white;
    _Alignas(64) float regressor[OTO_MAX_STATES + OTO_HOP];
    _Alignas(64) oto_taps vectors[OTO_MAX_PRODUCTS];
    oto_observation seen[OTO_MAX_MICROPHONES];
    float *paths[OTO_MAX_MICROPHONES];
    seen->states = self->states;
    seen->share = 1 / (float)count;
    seen->hop = span->hop;
    seen->gain = span->gain;
    seen->tonality = self->weighting.tonality;
    seen->steady = oto_steadiness_update(&self->steadiness, microphones[self->leader]->cancelled);
    stop_ringing(self, span);
    whiten(self, span, &white);
    observe(self, &white, listen(self, span, &white), regressor, vectors, seen);
    float health = 0;
    for (int m = 0; m < count; m++) {
        microphone *mic = microphones[m];
        oto_change_listen(&mic->change, &seen[m]);
        if (mic->tail.length)
            oto_tail_adapt(&mic->tail, &seen[m], self->weighting.peak_doubt, mic->evidence.trust,
                           mic->filter);
        health += mic->evidence.loop_power + mic->tail.variance + seen[m].path_energy;
        paths[m] = path_of(mic);
    }
    const microphone *leader = microphones[self->leader];
    if (self->job != APPLY_WHITENER && self->job != MEASURE_SOUND && self->job != SOLVE_WHITENER &&
        self->job != DRIFT)
        oto_distortion_learn(&self->distortion, leader->cancelled,
                             leader->filter + leader->tail.length);
    const bool urgent = drift(self, span->gain);
    const bool waits = self->job % 2 == 0 && !urgent &&
                       oto_covariance_defer(&self->covariance, (const oto_taps *)vectors, count);
    if (!isfinite(health) || !(waits || oto_covariance_observe(&self->covariance, seen->regressor,
                                                               vectors, paths, count))) {
        restart(self);
        return;
    }
    reweigh(self, span->gain);
    for (int m = 0; m < count; m++) {
        oto_evidence_judge(&microphones[m]->evidence, &self->weighting, seen->steady,
                           self->ringing.growing);
        if (microphones[m]->change.momentum > 0)
            self->vector->add_scaled(paths[m], microphones[m]->change.velocity,
                                     microphones[m]->change.momentum, self->states);
        publish_filter(self, m);
        advise(self, microphones[m], &seen[m]);
    }
    self->job = (self->job + 1) % CYCLE;
}

static void distort_reference(kalman *self, const oto_span *span) {
    const int count = oto_max_int(self->front.base.length, self->states + MIC_MEMORY) + OTO_HOP;
    float *newest = oto_slide(self->references, &self->reference_start, count);
    /* After hops that were left out, or a change of the round trip. */
    if (memcmp(self->drive, span->reference - OTO_HOP, sizeof self->drive))
        oto_copy(newest - (count - OTO_HOP), span->reference - (count - OTO_HOP), count - OTO_HOP);
    oto_copy(self->drive, span->reference, OTO_HOP);
    oto_distortion_predict(&self->distortion, span->reference, newest);
    self->reference_end = newest + OTO_HOP;
}

static void cancel(oto_canceller *base, const oto_span *span) {
    microphone *mic = (microphone *)base;
    kalman *self = mic->ear;
    const int tail = mic->tail.length, end = span->first + span->count;
    float *direct = mic->direct + MIC_MEMORY - OTO_HOP;
    if (span->first == 0) {
        if (mic == &self->front)
            distort_reference(self, span);
        const float *oldest = self->reference_end - OTO_HOP - (base->length - 1);
        oto_tail_predict(&mic->tail, mic->filter, oldest, span->hop);
        self->vector->correlate(mic->feedback, OTO_HOP, mic->filter + tail, self->states,
                                oldest + tail);
        oto_make_room(mic->direct, MIC_MEMORY);
    }
    for (int i = span->first; i < end; i++) {
        direct[i] = span->mic[i] - mic->tail.echoes[i];
        span->cancelled[i] = direct[i] - mic->feedback[i];
    }
    mic->cancelled = span->cancelled;
    if (end < OTO_HOP)
        return;
    if (!span->adapting)
        base->attenuation = 1;
    else if (mic == self->microphones[self->count - 1])
        adapt(self, span);
}

oto_canceller *oto_kalman_create(const oto_vector *vector, const oto_kalman_settings *settings,
                                 const float *path, int path_length) {
    if (settings->taps < 1 || settings->lead < 0 || settings->tail < 0)
        return NULL;
    const int states = states_for(settings);
    kalman *self = oto_allocate(sizeof *self + (size_t)(states * states) * sizeof(float));
    if (!self)
        return NULL;
    start(self, vector, *settings);
    return add_microphone(self, &self->front, path, path_length);
}

oto_canceller *oto_kalman_follower_create(oto_canceller *front, const float *path,
                                          int path_length) {
    kalman *self = (kalman *)front;
    microphone *mic = self->count < OTO_MAX_MICROPHONES ? oto_allocate(sizeof *mic) : NULL;
    return mic ? add_microphone(self, mic, path, path_length) : NULL;
}
