#include "network.h"

#define ROUTINE static inline
#include "../vector/elementary.h"

enum { BANDS = NET_BANDS, PAIRS = 6 };
static const int PAIR[PAIRS][2] = {{0, 1}, {2, 3}, {0, 2}, {1, 3}, {0, 3}, {1, 2}};
static const float TINY = 1e-20f, LEVEL_DECAY = 1 - 1 / 250.f, LN_2 = 0.69314718f;

void oto_network_start(oto_network *self, const oto_weights *weights, const oto_vector *vector) {
    memset(self, 0, sizeof *self);
    self->weights = weights;
    self->vector = vector;
    oto_network_prepare_wide(self);
    oto_network_prepare_narrow(self);
}

static void add_product(oto_spectrum *restrict sum, const oto_spectrum *a, const oto_spectrum *b) {
    for (int k = 0; k < OTO_BINS; k++) {
        sum->real[k] += a->real[k] * b->real[k] - a->imag[k] * b->imag[k];
        sum->imag[k] += a->real[k] * b->imag[k] + a->imag[k] * b->real[k];
    }
}

void oto_network_hear(oto_network *self, const oto_spectrum *heard, int ears) {
    const oto_weights *w = self->weights;
    self->newest = (self->newest + 1) % NET_HISTORY;
    memcpy(self->heard[self->newest], heard, (size_t)ears * sizeof **self->heard);
    memset(self->signals, 0, sizeof self->signals);
    for (int s = 0; s < NET_SIGNALS; s++) {
        const int then = (self->newest + NET_HISTORY - (int)w->age[s]) % NET_HISTORY;
        oto_spectrum *x = &self->signals[s];
        for (int m = 0; m < 2; m++)
            add_product(x, &w->mixes[s][m], &self->heard[then][(int)w->ear[s]][m]);
        for (int k = 0; k < OTO_BINS; k++)
            self->products[s][k] += x->real[k] * x->real[k] + x->imag[k] * x->imag[k];
    }
    for (int p = 0; p < PAIRS; p++) {
        const oto_spectrum *a = &self->signals[PAIR[p][0]], *b = &self->signals[PAIR[p][1]];
        for (int k = 0; k < OTO_BINS; k++) {
            self->products[4 + p][k] += a->real[k] * b->real[k] + a->imag[k] * b->imag[k];
            self->products[10 + p][k] += a->imag[k] * b->real[k] - a->real[k] * b->imag[k];
        }
    }
}

static float log_share(float share) { return LN_2 / 2 * fast_log2(oto_max(share, 0) + 1e-3f) + 1; }
static float log_level(float ratio) { return 2 * LN_2 * fast_log2(oto_clamp(ratio, 0.1f, 10)); }

static void measure(oto_network *self, float width, float features[NET_FEATURES][BANDS]) {
    float banded[16][BANDS] = {0}, total[BANDS], level[BANDS], overall = 0, usual = 0;
    self->vector->dense((float *)banded, (float *)self->products, self->weights->banding, 16,
                        OTO_BINS, BANDS);
    memset(self->products, 0, sizeof self->products);
    self->level_count = LEVEL_DECAY * self->level_count + 1;
    for (int b = 0; b < BANDS; b++) {
        total[b] = banded[0][b] + banded[1][b] + banded[2][b] + banded[3][b] + TINY;
        level[b] = sqrtf(sqrtf(total[b]));
        self->level_sums[b] = LEVEL_DECAY * self->level_sums[b] + level[b];
        overall += level[b] / BANDS;
        usual += self->level_sums[b] / (BANDS * self->level_count);
    }
    self->level = overall / usual;
    for (int p = 0; p < PAIRS; p++) {
        float both[BANDS];
        for (int b = 0; b < BANDS; b++) {
            both[b] = banded[PAIR[p][0]][b] + banded[PAIR[p][1]][b] + TINY;
            features[p][b] = 2 * banded[4 + p][b] / both[b];
            features[PAIRS + p][b] = 2 * banded[10 + p][b] / both[b];
        }
        for (int b = 0; b < BANDS && p < 4; b++) {
            features[12 + p][b] = log_share(banded[p][b] / total[b]);
            features[16 + p][b] = log_share((both[b] - 2 * banded[4 + p][b]) / total[b]);
        }
    }
    for (int b = 0; b < BANDS; b++) {
        features[20][b] = log_level(level[b] * self->level_count / self->level_sums[b]);
        features[21][b] = log_level(level[b] / usual);
        features[22][b] = log_level(self->level);
        features[23][b] = width;
    }
}

static void rectify(float *values, int count) {
    for (int i = 0; i < count; i++)
        values[i] = oto_max(values[i], 0);
}

void oto_network_prepare_wide(oto_network *self) {
    const oto_weights *w = self->weights;
    oto_copy(self->wide_gates, w->wide_bias, 4 * NET_WIDE);
    self->vector->dense(self->wide_gates, self->wide, w->wide_hidden, 1, NET_WIDE, 4 * NET_WIDE);
}

void oto_network_prepare_narrow(oto_network *self) {
    for (int b = 0; b < BANDS; b++)
        oto_copy(self->narrow_gates[b], self->weights->narrow_bias, 4 * NET_NARROW);
    self->vector->dense((float *)self->narrow_gates, self->narrow, self->weights->narrow_hidden,
                        BANDS, NET_NARROW, 4 * NET_NARROW);
}

/* Each band's own features, and beside them what the wide LSTM makes of all bands. */
static void encode(oto_network *self, float width, float both[BANDS][NET_BOTH]) {
    const oto_weights *w = self->weights;
    const oto_vector *vector = self->vector;
    float features[NET_FEATURES][BANDS], encoded[BANDS][NET_ENCODED];
    measure(self, width, features);
    memcpy(encoded, w->encode_bias, sizeof encoded);
    for (int b = 0; b < BANDS; b++) {
        float own[NET_FEATURES];
        for (int f = 0; f < NET_FEATURES; f++)
            own[f] = features[f][b];
        vector->dense(encoded[b], own, w->encode[b], 1, NET_FEATURES, NET_ENCODED);
    }
    rectify((float *)encoded, BANDS * NET_ENCODED);

    float padded[BANDS][OTO_HOP] = {0}, squeezed[BANDS * NET_SQUEEZED], spread[BANDS * NET_SPREAD];
    vector->dense((float *)padded, (float *)encoded, w->squeeze, BANDS, NET_ENCODED, OTO_HOP);
    for (int b = 0; b < BANDS; b++)
        oto_copy(squeezed + b * NET_SQUEEZED, padded[b], NET_SQUEEZED);
    vector->dense(self->wide_gates, squeezed, w->wide_input, 1, BANDS * NET_SQUEEZED, 4 * NET_WIDE);
    vector->lstm(self->wide, self->wide_cell, self->wide_gates, 1, NET_WIDE);
    self->odds = vector->dot(self->wide, w->noisy, NET_WIDE) + w->noisy_bias[0];
    memcpy(spread, w->spread_bias, sizeof spread);
    vector->dense(spread, self->wide, w->spread, 1, NET_WIDE, BANDS * NET_SPREAD);
    for (int b = 0; b < BANDS; b++) {
        oto_copy(both[b], encoded[b], NET_ENCODED);
        oto_copy(both[b] + NET_ENCODED, spread + b * NET_SPREAD, NET_SPREAD);
    }
}

void oto_network_steer(oto_network *self, float width) {
    const oto_weights *w = self->weights;
    const oto_vector *vector = self->vector;
    float both[BANDS][NET_BOTH], decoded[BANDS][NET_DECODED], outputs[BANDS][NET_OUTPUTS];
    encode(self, width, both);
    vector->dense((float *)self->narrow_gates, (float *)both, w->narrow_input, BANDS, NET_BOTH,
                  4 * NET_NARROW);
    vector->lstm(self->narrow, self->narrow_cell, (float *)self->narrow_gates, BANDS, NET_NARROW);
    for (int b = 0; b < BANDS; b++)
        oto_copy(decoded[b], w->decode_bias, NET_DECODED);
    vector->dense((float *)decoded, self->narrow, w->decode, BANDS, NET_NARROW, NET_DECODED);
    vector->dense((float *)decoded, (float *)both, w->skip, BANDS, NET_BOTH, NET_DECODED);
    rectify((float *)decoded, BANDS * NET_DECODED);
    memcpy(outputs, w->output_bias, sizeof outputs);
    vector->dense((float *)outputs, (float *)decoded, w->output, BANDS, NET_DECODED, NET_OUTPUTS);

    float banded[OTO_MAX_EARS][2 * NET_SIGNALS][BANDS];
    for (int ear = 0; ear < OTO_MAX_EARS; ear++)
        for (int b = 0; b < BANDS; b++) {
            const float *own = outputs[b] + ear * (1 + 2 * NET_SIGNALS);
            const float gain = 1 / (1 + fast_exp2(-oto_clamp(own[0], -20, 20) / LN_2));
            for (int part = 0; part < 2 * NET_SIGNALS; part++)
                banded[ear][part][b] = gain * own[1 + part];
        }
    memset(self->beams, 0, sizeof self->beams);
    vector->dense((float *)self->beams, (float *)banded, w->interpolation,
                  OTO_MAX_EARS * 2 * NET_SIGNALS, BANDS, OTO_BINS);
}

void oto_network_beam(const oto_network *self, int ear, oto_spectrum *beam) {
    memset(beam, 0, sizeof *beam);
    for (int s = 0; s < NET_SIGNALS; s++)
        add_product(beam, &self->beams[ear][s], &self->signals[s]);
}
