/* Makes the default canceller, and subtracts its estimate. */
#include "kalman.h"

static int states_for(const oto_kalman_settings *settings) {
    const int taps = oto_max_int(settings->lead + settings->taps, OTO_TAIL_BATCH - OTO_HOP);
    return oto_min_int(oto_whole_hops(taps), OTO_MAX_STATES);
}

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
    if (mic != &self->front)
        mic->change.noise.like_prior = 0; /* the front's prior serves for all */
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
    else if (mic == self->microphones[self->count - 1] && !oto_kalman_adapt(self, span))
        restart(self);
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
