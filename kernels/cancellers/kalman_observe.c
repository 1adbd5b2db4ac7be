/* Turns a hop into observations whose noise is white and of unit variance. */
#include "kalman.h"

static const float NOISE_MEMORY_S = 0.0018f;
/* The noise is never taken as less than these shares of the sound before whitening, and of the
 * whitened regressor: past that the model is not to be believed. */
static const float LEAST_OF_SOUND = 1e-6f, LEAST_OF_REGRESSOR = 1e-3f;
/* A microphone with this share of another's power is taken for dead. */
static const float DEAD = 0.01f, LEVEL_MEMORY_S = 0.1f;
/* The whitener is fitted to the leader, so it leaves more correlation in the others. */
static const float FOLLOWER_CHANCE = 1.5f;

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
static void compare(kalman *self, const whitened *white, float noise, float *regressor,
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

void oto_kalman_observe(kalman *self, const oto_span *span, float *regressor, oto_taps *gradients,
                        oto_observation *seen) {
    whitened white;
    choose_leader(self);
    seen->states = self->states;
    seen->share = 1 / (float)self->count;
    seen->hop = span->hop;
    seen->gain = span->gain;
    seen->tonality = self->weighting.tonality;
    seen->steady =
        oto_steadiness_update(&self->steadiness, self->microphones[self->leader]->cancelled);
    whiten(self, span, &white);
    compare(self, &white, listen(self, span, &white), regressor, gradients, seen);
}
