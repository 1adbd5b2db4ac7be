/* Lee, Rao and Garudadri, "Sparsity promoting LMS for adaptive feedback cancellation", EUSIPCO
 * 2017: equations 1 to 4, with prediction-error whitening and a band limit inside the modelled
 * path. The five rules differ only in how they share the step among the taps (proportion.h).
 *
 * Unless it is `exact`, the filter stands still for a hop and then takes the hop's steps together,
 * which vectorises across time. Filters are stored last tap first, so filtering is correlation. */
#include "assist.h"
#include "lpc.h"

enum {
    MAX_TAPS = 1024,
    MAX_WHITENER = OTO_MAX_LPC_ORDER + 1,
    MAX_CHAIN = MAX_WHITENER + OTO_MAX_PREFILTER,
    LPC_HOPS = 2 /* between fits */
};
static const float DIVERGED = 1e8f; /* energy of the weights */
static const double FALLBACK_S = 0.5, LPC_WINDOW_S = 0.02;
static const float MOST_BOOSTED_STEP = 0.05f; /* a hop's steps are taken together */
static const float LPC_FLOOR = 1e-4f;
static const float HARMFUL = 4, HARMFUL_S = 0.25f; /* cancelled over microphone power; how long */

typedef struct {
    oto_canceller base;
    const oto_vector *vector;
    oto_lms_settings settings;
    int width; /* taps, in whole hops */
    float power;
    int hops_to_fit, fallback_hops, harmful_hops;
    int whitener_length;
    float whitener[MAX_WHITENER], chain[MAX_CHAIN]; /* the chain is band limit, then whitener */
    float feedback[OTO_HOP];
    /* Zeros on both sides, so that the band limit can be convolved in. */
    _Alignas(64) float padded[2 * OTO_HOP + MAX_TAPS + 2 * OTO_HOP];
    float filter[MAX_TAPS + OTO_HOP], shares[MAX_TAPS], regressor[MAX_TAPS + OTO_HOP];
    oto_lpc lpc;
    oto_assist assist;
} lms;

static float *weights(lms *self) { return self->padded + 2 * OTO_HOP; }

/* The filter that is subtracted is the weights with the band limit convolved in. */
static void publish(lms *self) {
    const int spread = self->settings.band_limit_length - 1, length = self->base.length;
    const float *first = weights(self) + self->width - self->settings.taps;
    self->vector->correlate(self->filter, oto_whole_hops(length), self->settings.band_limit,
                            spread + 1, first - spread);
}

static void use_whitener(lms *self, const float *reversed, int length) {
    const oto_lms_settings *settings = &self->settings;
    self->whitener_length = length;
    oto_copy(self->whitener, reversed, length);
    oto_clear(self->chain, MAX_CHAIN);
    for (int i = 0; i < length; i++)
        for (int j = 0, last = settings->band_limit_length - 1; j <= last; j++)
            self->chain[i + j] += reversed[i] * settings->band_limit[last - j];
}

static void use_fixed_whitener(lms *self) {
    float reversed[OTO_MAX_PREFILTER];
    const int length = self->settings.whitener_length;
    for (int i = 0; i < length; i++)
        reversed[i] = self->settings.whitener[length - 1 - i];
    use_whitener(self, reversed, length);
}

/* LPC would whiten a howl away and so never cure it. While the output has lately been at the
 * ceiling, the fixed whitener stands in. */
static void refit_whitener(lms *self, const oto_span *span) {
    if (span->limiting) {
        self->fallback_hops = (int)(FALLBACK_S * self->settings.rate_hz / OTO_HOP);
        use_fixed_whitener(self);
    } else if (self->fallback_hops > 0) {
        self->fallback_hops--;
    } else if (--self->hops_to_fit <= 0) {
        const int order = self->settings.lpc_order;
        float fitted[MAX_WHITENER];
        oto_lpc_fit(&self->lpc, self->vector, span->cancelled, order, fitted);
        use_whitener(self, fitted, order + 1);
        self->hops_to_fit = LPC_HOPS;
    }
}

/* Afterwards regressor[i ...] lines up with the weights for the hop's sample i. */
static void whiten_reference(lms *self, const oto_span *span) {
    const int length = self->whitener_length + self->settings.band_limit_length - 1;
    self->vector->correlate(self->regressor, self->width + OTO_HOP, self->chain, length,
                            span->reference - (self->width - 1) - (length - 1));
}

/* Equations 2 and 3: turns whitened errors into errors times their step size. */
static void scale_errors(lms *self, float *errors, int first, int count) {
    const oto_lms_settings *settings = &self->settings;
    const float *newest = self->regressor + self->width - 1 + first;
    const float kept = settings->forgetting;
    const float step =
        oto_max(oto_min(self->assist.boost * settings->step, MOST_BOOSTED_STEP), settings->step);
    float powers[OTO_HOP], power = self->power;
    for (int i = 0; i < count; i++)
        powers[i] = (1 - kept) * (newest[i] * newest[i] + errors[i] * errors[i]);
    for (int i = 0; i < count; i++)
        powers[i] = power = kept * power + powers[i];
    for (int i = 0; i < count; i++)
        errors[i] *= step / ((float)settings->taps * powers[i] + settings->epsilon);
    self->power = power;
}

/* Equation 4, for samples [first, first + count) of the hop, given their whitened errors. */
static inline void step(lms *self, float *errors, int first, int count) {
    float gradient[MAX_TAPS], *taps = weights(self);
    const int width = self->width;
    scale_errors(self, errors, first, count);
    self->vector->proportion(self->shares, taps, &self->settings);
    self->vector->correlate(gradient, width, errors, count, self->regressor + first);
    for (int i = 0; i < width; i++)
        taps[i] += self->shares[i] * gradient[i];
    if (!(self->vector->dot(taps, taps, width) < DIVERGED)) {
        oto_clear(taps, width);
        self->power = 0;
    }
    publish(self);
}

static float dot(const float *a, const float *b, int count) {
    float sum = 0;
    for (int i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* The prefilters hide the lowest frequencies, so a filter that rings there through the forward
 * path, as it may after DC, would never be corrected. It starts again instead. */
static void drop_harmful_weights(lms *self, const oto_span *span) {
    const float *mic = span->mic - OTO_HOP, *cancelled = span->cancelled - OTO_HOP;
    const bool harmful =
        span->limiting && oto_hop_dot(cancelled, cancelled) > HARMFUL * oto_hop_dot(mic, mic);
    self->harmful_hops = oto_max_int(self->harmful_hops + (harmful ? 1 : -1), 0);
    if (self->harmful_hops * OTO_HOP > HARMFUL_S * self->settings.rate_hz) {
        oto_clear(weights(self), self->width);
        self->harmful_hops = 0;
    }
}

static void begin_hop(lms *self, const oto_span *span) {
    if (span->adapting)
        drop_harmful_weights(self, span);
    if (self->settings.lpc_order > 0)
        refit_whitener(self, span);
    whiten_reference(self, span);
}

static void cancel_exactly(oto_canceller *base, const oto_span *span) {
    lms *self = (lms *)base;
    if (span->first == 0)
        begin_hop(self, span);
    for (int i = span->first; i < span->first + span->count; i++) {
        /* The filter is followed by zeros, so its last hop may reach past the present. */
        float recent[MAX_TAPS + OTO_HOP];
        const int length = base->length, rounded = oto_whole_hops(length);
        oto_copy(recent, span->reference + i - (length - 1), length);
        oto_clear(recent + length, rounded - length);
        span->cancelled[i] = span->mic[i] - self->vector->dot(self->filter, recent, rounded);
        if (!span->adapting)
            continue;
        const int reach = self->whitener_length - 1;
        float error = dot(self->whitener, span->mic + i - reach, reach + 1) -
                      self->vector->dot(weights(self), self->regressor + i, self->width);
        step(self, &error, i, 1);
    }
}

static void cancel_by_hop(oto_canceller *base, const oto_span *span) {
    lms *self = (lms *)base;
    const oto_vector *vector = self->vector;
    const int end = span->first + span->count;
    if (span->first == 0)
        vector->correlate(self->feedback, OTO_HOP, self->filter, base->length,
                          span->reference - (base->length - 1));
    for (int i = span->first; i < end; i++)
        span->cancelled[i] = span->mic[i] - self->feedback[i];
    if (end < OTO_HOP || !span->adapting)
        return;

    if (self->settings.assist) {
        const float energy = vector->dot(self->filter, self->filter, oto_whole_hops(base->length));
        oto_assist_update(&self->assist, span, energy * span->gain * span->gain);
        base->wants_modulation = self->assist.wants_modulation;
    }
    begin_hop(self, span);
    const int padding = self->width - self->settings.taps, reach = self->whitener_length - 1;
    float errors[OTO_HOP], modelled[OTO_HOP];
    vector->correlate(errors, OTO_HOP, self->whitener, reach + 1, span->mic - reach);
    vector->correlate(modelled, OTO_HOP, weights(self) + padding, self->settings.taps,
                      self->regressor + padding);
    for (int i = 0; i < OTO_HOP; i++)
        errors[i] -= modelled[i];
    step(self, errors, 0, OTO_HOP);
}

/* Finds the weights that give `path` once the band limit is convolved in. */
static void start_from(lms *self, const float *path, int length) {
    const oto_lms_settings *settings = &self->settings;
    float *tap0 = weights(self) + self->width - 1;
    for (int k = 0; k < settings->taps; k++) {
        double rest = k < length ? path[k] : 0;
        for (int j = 1; j < settings->band_limit_length; j++)
            rest -= (double)settings->band_limit[j] * tap0[j - k];
        tap0[-k] = (float)(rest / settings->band_limit[0]);
    }
}

oto_canceller *oto_lms_create(const oto_vector *vector, const oto_lms_settings *settings,
                              const float *start, int start_length) {
    if (settings->taps < 1 || settings->taps > MAX_TAPS || settings->lpc_order > OTO_MAX_LPC_ORDER)
        return NULL;
    lms *self = oto_allocate(sizeof *self);
    if (!self)
        return NULL;
    self->base = (oto_canceller){.cancel = settings->exact ? cancel_exactly : cancel_by_hop,
                                 .filter = self->filter,
                                 .length = settings->taps + settings->band_limit_length - 1,
                                 .attenuation = 1};
    self->vector = vector;
    self->settings = *settings;
    self->width = oto_whole_hops(settings->taps);
    oto_lpc_init(&self->lpc, LPC_WINDOW_S * settings->rate_hz, 2, LPC_FLOOR);
    oto_assist_init(&self->assist, vector, settings->rate_hz, start_length == 0);
    use_fixed_whitener(self);
    if (start)
        start_from(self, start, start_length);
    publish(self);
    return &self->base;
}
