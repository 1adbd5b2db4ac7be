/* Learns from a hop, and decides what to subtract and what to ask of the forward path. */
#include "kalman.h"

/* The gain yields to a jump of the path; and at the start, to a doubt that could hide a howl. */
static const float JUMP_WEIGHT = 200, DOUBT_WEIGHT = 4, SAFE_DOUBT = 0.18f, STARTING_S = 0.6f;
static const float ATTENUATION_RELEASE_S = 0.02f;
static const float RING_DOUBT = 0.04f; /* of a cold start's, for each unit of ringing loop power */
/* The believed residual's power: the doubt's peak over its mean, and what tonality squared adds. */
static const float PEAK_OVER_MEAN = 2.5f, BIAS = 0.45f;
static const float PATH_PEAK_OVER_MEAN = 20; /* at most, for a loop that is left alone */

/* At most one microphone's process noise is added in a hop: the one that has waited longest. What
 * is urgent takes the next odd hop. Returns whether there was any. */
static bool drift(kalman *self, float gain) {
    microphone *due = NULL;
    for (int m = 0; m < self->count; m++) {
        microphone *mic = self->microphones[m];
        if ((self->job == DRIFT || (mic->change.noise.urgent && self->job % 2 == 1)) &&
            (!due || mic->change.noise.elapsed_s > due->change.noise.elapsed_s))
            due = mic;
    }
    if (due)
        oto_covariance_drift(&self->covariance, path_of(due), &due->change, gain);
    return due != NULL;
}

/* Returns false if the filter has diverged. */
static bool learn(kalman *self, const oto_observation *seen, oto_taps *vectors) {
    const microphone *leader = self->microphones[self->leader];
    const bool drifted = drift(self, seen->gain);
    const bool busy = drifted || self->job == REWEIGH || self->job == MEASURE_SOUND ||
                      self->job == SOLVE_WHITENER;
    const bool heard_receiver = !busy && oto_distortion_learn(&self->distortion, leader->cancelled,
                                                              leader->filter + leader->tail.length);
    if (self->job % 2 == 0 &&
        oto_covariance_defer(&self->covariance, (const oto_taps *)vectors, self->count))
        return true;
    float *paths[OTO_MAX_MICROPHONES];
    for (int m = 0; m < self->count; m++)
        paths[m] = path_of(self->microphones[m]);
    return oto_covariance_observe(&self->covariance, seen->regressor, vectors, paths, self->count,
                                  heard_receiver ? 2
                                  : drifted      ? 3
                                                 : OTO_MAX_RANK);
}

static void reweigh(kalman *self, float gain) {
    microphone *leader = self->microphones[self->leader];
    const float *path = path_of(leader);
    if (self->job == MEASURE_SPECTRA) {
        self->vector->correlate(self->path_lags, OTO_BAND_LAGS, path, self->states, path);
        oto_covariance_lags(&self->covariance, self->doubt_lags);
    } else if (self->job == REWEIGH) {
        oto_weighting_design(&self->weighting, self->path_lags, self->doubt_lags, gain,
                             oto_min(leader->evidence.present, 1));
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
    const float unsure = oto_clamp(evidence->present * weighting->peak_doubt - SAFE_DOUBT, 0, 1);
    const float danger =
        JUMP_WEIGHT * jump + (evidence->heard_s < STARTING_S ? DOUBT_WEIGHT * unsure : 0);
    const float feared = evidence->proof_s > 0 ? evidence->trust * danger : 0;
    const float released = base->attenuation * (1 + self->hop_s / ATTENUATION_RELEASE_S);
    base->attenuation =
        oto_clamp(1 / sqrtf(1 + feared), 0.01f, oto_min(released, self->ringing.attenuation));
    const float peak =
        oto_clamp(PATH_PEAK_OVER_MEAN * evidence->loop_power, 0, weighting->peak_loop_power);
    const float ignored = (1 - evidence->trust) * (1 - evidence->trust) * peak;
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

bool oto_kalman_adapt(kalman *self, const oto_span *span) {
    microphone **microphones = self->microphones;
    const int count = self->count;
    if (!self->started)
        begin(self, span);
    if (span->hop != self->next_hop)
        self->job = APPLY_WHITENER; /* what the whitener remembers is stale */
    self->next_hop = span->hop + 1;

    _Alignas(64) float regressor[OTO_MAX_STATES + OTO_HOP];
    _Alignas(64) oto_taps vectors[OTO_MAX_PRODUCTS];
    oto_observation seen[OTO_MAX_MICROPHONES];
    oto_kalman_observe(self, span, regressor, vectors, seen);
    stop_ringing(self, span);
    float health = 0;
    for (int m = 0; m < count; m++) {
        microphone *mic = microphones[m];
        oto_change_listen(&mic->change, &seen[m]);
        if (mic->tail.length)
            oto_tail_adapt(&mic->tail, &seen[m], self->weighting.peak_doubt, mic->evidence.trust,
                           mic->filter);
        health += mic->evidence.loop_power + mic->tail.variance + seen[m].path_energy;
    }
    if (!isfinite(health) || !learn(self, seen, vectors))
        return false;
    reweigh(self, span->gain);
    for (int m = 0; m < count; m++) {
        oto_evidence_judge(&microphones[m]->evidence, &self->weighting, seen->steady,
                           self->ringing.growing);
        const oto_change *change = &microphones[m]->change;
        if (change->momentum > 0)
            self->vector->add_scaled(path_of(microphones[m]), change->velocity, change->momentum,
                                     self->states);
        publish_filter(self, m);
        advise(self, microphones[m], &seen[m]);
    }
    self->job = (self->job + 1) % CYCLE;
    return true;
}
