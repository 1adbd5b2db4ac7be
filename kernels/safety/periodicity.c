#include "periodicity.h"

static const double FRAME_S = 0.006, EARLIEST_S = 0.0005, LAGS_S = 0.004, WIDEST_HZ = 300;
static const float MEAN_WEIGHT = 0.3f, TINY = 1e-30f;

void oto_periodicity_init(oto_periodicity *self, const oto_vector *vector, int rate_hz) {
    *self = (oto_periodicity){.vector = vector,
                              .frame = (int)(FRAME_S * rate_hz / OTO_HOP + 0.5) * OTO_HOP,
                              .lags = oto_whole_hops((int)(LAGS_S * rate_hz)),
                              .earliest = (int)(EARLIEST_S * rate_hz),
                              .spacing = oto_max_int(rate_hz / 16000, 1),
                              .widest = (float)pow(2 * OTO_PI * WIDEST_HZ / rate_hz, 2),
                              .slope = 1};
    for (int i = 0; i < self->frame; i++)
        self->window[i] = (float)(1 - cos(2 * OTO_PI * (i + 0.5) / self->frame));
}

/* The frame against the input a loop earlier, longest lag first, with that input's energy at each
 * lag. Returns the frame's own energy. */
static float correlate(oto_periodicity *self, const float *end, int loop, float *products,
                       float *energies) {
    const oto_vector *vector = self->vector;
    const int frame = self->frame, lags = self->lags;
    const int longest = oto_min_int(oto_max_int(loop - self->earliest, OTO_HOP) + lags,
                                    OTO_HISTORY - frame - OTO_HOP);
    float *restrict recent = self->recent, *restrict earlier = self->earlier;
    float *restrict weighted = self->weighted, *restrict changes = self->changes;
    const float *now = recent + 1;
    oto_emphasise(recent, end - frame - 2, frame + 2, self->spacing);
    oto_emphasise(earlier, end - frame - 1 - longest, frame + lags, self->spacing);
    for (int i = 0; i < frame; i++) {
        weighted[i] = self->window[i] * now[i];
        changes[i] = (now[i + 1] - now[i - 1]) * (now[i + 1] - now[i - 1]);
    }
    vector->correlate(products, lags, weighted, frame, earlier);
    for (int i = 0; i < frame + lags; i++)
        earlier[i] *= earlier[i];
    vector->correlate(energies, lags, self->window, frame, earlier);
    const float energy = vector->dot(weighted, now, frame) + TINY;
    self->slope =
        oto_clamp(sqrtf(vector->dot(self->window, changes, frame) / energy) / 2, 0.01f, 1);
    const float cosine =
        (vector->dot(weighted, now - 1, frame) + vector->dot(weighted, now + 1, frame)) / energy /
        2;
    const float spread = (1 - cosine * cosine) / (self->slope * self->slope) - 1;
    self->spread += MEAN_WEIGHT * (oto_clamp(spread, -0.2f, 0.2f) - self->spread);
    self->pure = self->spread < self->widest;
    return energy;
}

void oto_periodicity_update(oto_periodicity *self, const float *end, int loop) {
    float products[OTO_MOST_LAGS], energies[OTO_MOST_LAGS];
    float real[OTO_MOST_LAGS], imag[OTO_MOST_LAGS];
    const int last = self->lags - 1;
    const float energy = correlate(self, end, loop, products, energies);
    const float norm = sqrtf(energy), per_slope = 0.5f / self->slope;
    for (int lag = 1; lag < last; lag++) {
        const float scale = 1 / (norm * sqrtf(energies[lag] + TINY));
        real[lag] = scale * products[lag];
        imag[lag] = scale * per_slope * (products[lag + 1] - products[lag - 1]);
        /* More than 1 is an error of the estimate, and must not win. */
        const float square =
            1 - fabsf(1 - oto_min(real[lag] * real[lag] + imag[lag] * imag[lag], 2));
        self->coherences[lag] += MEAN_WEIGHT * (square - self->coherences[lag]);
    }
    int best = 1;
    self->coherence = 0;
    for (int lag = 1; lag < last; lag++)
        if (self->coherences[lag] > self->coherence)
            self->coherence = self->coherences[best = lag];
    self->turn = atan2f(imag[best] * self->real[best] - real[best] * self->imag[best],
                        real[best] * self->real[best] + imag[best] * self->imag[best]);
    self->growth_db = 4.343f * logf(oto_clamp(energy / (energies[best] + TINY), 0.25f, 4));
    oto_copy(self->real + 1, real + 1, last - 1);
    oto_copy(self->imag + 1, imag + 1, last - 1);
}
