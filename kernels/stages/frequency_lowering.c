/* Nonlinear frequency compression, by a phase-locked vocoder (Laroche and Dolson, 1999). Each peak
 * of the spectrum moves together with the bins down to the valleys on either side, so a tone stays
 * one tone. A peak below the start does not move, and the filter bank gives it back as it was. */
#include "../dsp/filter_bank.h"

enum { START_HZ, RATIO };

static const float TURN = (float)(2 * OTO_PI), BIN = (float)(OTO_PI / OTO_BINS); /* in radians */
static const float MIDDLE = OTO_BANK_WINDOW - (OTO_BANK_LATENCY + 1) / 2.f; /* of what is played */

typedef struct {
    oto_spectrum before;
    float phases[OTO_BINS]; /* that the shift of each bin has added up to */
} ear_state;

typedef struct {
    oto_stage stage;
    int ears;
    float bins_a_hz, start, exponent; /* the start in bins, counted from 0 Hz */
    ear_state states[OTO_MAX_EARS];
    oto_filter_bank bank;
} lowering;

static float wrapped(float radians) { return radians - TURN * floorf(radians / TURN + 0.5f); }

/* In bins, from how far the phase has turned since the last frame. */
static float frequency(const oto_spectrum *now, const oto_spectrum *before, int bin) {
    const float turned =
        atan2f(now->imag[bin] * before->real[bin] - now->real[bin] * before->imag[bin],
               now->real[bin] * before->real[bin] + now->imag[bin] * before->imag[bin]);
    const float centre = (float)bin + 0.5f, a_bin = BIN * OTO_BANK_HOP;
    return centre + oto_clamp(wrapped(turned - a_bin * centre) / a_bin, -1, 1);
}

/* Adds bins [low, high), moved by `shift` and turned by `phase` in the middle of what is played. */
static void add_shifted(oto_spectrum *out, const oto_spectrum *in, int low, int high, int shift,
                        float phase, float weight) {
    const float angle = wrapped(phase - BIN * MIDDLE * (float)shift);
    const float along = weight * cosf(angle), across = weight * sinf(angle);
    for (int bin = oto_max_int(low, -shift); bin < high; bin++) {
        out->real[bin + shift] += along * in->real[bin] - across * in->imag[bin];
        out->imag[bin + shift] += along * in->imag[bin] + across * in->real[bin];
    }
}

/* Returns the phase that the region's shift has added up to. */
static float move_region(const lowering *self, const ear_state *state, oto_spectrum *out,
                         const oto_spectrum *in, int low, int peak, int high) {
    const float from = (float)peak + 1.5f > self->start ? frequency(in, &state->before, peak) : 0;
    if (from <= self->start || self->exponent == 1) {
        for (int bin = low; bin < high; bin++) {
            out->real[bin] += in->real[bin];
            out->imag[bin] += in->imag[bin];
        }
        return 0;
    }
    const float drop = oto_max(from - self->start * powf(from / self->start, self->exponent), 0);
    const float phase = wrapped(state->phases[peak] - drop * BIN * OTO_BANK_HOP);
    const int whole = (int)drop;
    const float part = drop - (float)whole;
    add_shifted(out, in, low, high, -whole, phase, 1 - part);
    add_shifted(out, in, low, high, -whole - 1, phase, part);
    return phase;
}

static void lower(const lowering *self, ear_state *state, oto_spectrum *spectrum) {
    const oto_spectrum in = *spectrum;
    float power[OTO_BINS];
    for (int bin = 0; bin < OTO_BINS; bin++)
        power[bin] = in.real[bin] * in.real[bin] + in.imag[bin] * in.imag[bin];
    memset(spectrum, 0, sizeof *spectrum);
    for (int low = 0, high; low < OTO_BINS; low = high) {
        int peak = low;
        while (peak + 1 < OTO_BINS && power[peak + 1] >= power[peak])
            peak++;
        for (high = peak + 1; high < OTO_BINS && power[high] < power[high - 1];)
            high++;
        const float phase = move_region(self, state, spectrum, &in, low, peak, high);
        for (int bin = low; bin < high; bin++)
            state->phases[bin] = phase;
    }
    state->before = in;
}

static void process(oto_stage *stage, const float *in, float *out, int first, int count) {
    lowering *self = (lowering *)stage;
    if (!oto_bank_exchange(&self->bank, in, out, first, count))
        return;
    oto_spectrum spectra[OTO_MAX_EARS];
    oto_bank_analyse(&self->bank, spectra);
    for (int ear = 0; ear < self->ears; ear++)
        lower(self, &self->states[ear], &spectra[ear]);
    oto_bank_synthesise(&self->bank, spectra);
}

static void set(oto_stage *stage, int parameter, float value) {
    lowering *self = (lowering *)stage;
    if (parameter == START_HZ)
        self->start = value * self->bins_a_hz;
    else
        self->exponent = 1 / value;
}

static void reset(oto_stage *stage) {
    lowering *self = (lowering *)stage;
    memset(self->states, 0, sizeof self->states);
    oto_bank_reset(&self->bank);
}

oto_stage *oto_frequency_lowering_create(const oto_stage_setup *setup) {
    lowering *self = oto_allocate(sizeof *self);
    if (!self)
        return NULL;
    self->stage = (oto_stage){.process = process, .set = set, .reset = reset};
    self->ears = setup->ears;
    self->bins_a_hz = 2.f * OTO_BINS / (float)setup->rate_hz;
    set(&self->stage, START_HZ, setup->parameters[START_HZ]);
    set(&self->stage, RATIO, setup->parameters[RATIO]);
    oto_bank_init(&self->bank, setup->vector, setup->ears, setup->ears);
    return &self->stage;
}
