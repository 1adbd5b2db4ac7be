/* A short-time Fourier transform with little delay (Mauler and Martin, 2007). The analysis window
 * is long, for resolution, and falls quickly. The synthesis window covers only its end, and the
 * two multiply to a Hann window. Bin k is centred on k + ½, so that every bin is complex. */
#pragma once
#include "../vector/vector.h"

enum {
    OTO_BANK_HOP = 2 * OTO_HOP,
    OTO_BANK_LATENCY = 2 * OTO_BANK_HOP,
    OTO_BANK_WINDOW = 192,
    OTO_BINS = OTO_BANK_WINDOW / 2
};

typedef struct {
    float real[OTO_BINS], imag[OTO_BINS];
} oto_spectrum;

typedef struct {
    float analysis[OTO_BANK_WINDOW][2 * OTO_BINS], synthesis[2 * OTO_BINS][OTO_BANK_LATENCY];
    float heard[OTO_MAX_CHANNELS][OTO_BANK_WINDOW], playing[OTO_MAX_CHANNELS][OTO_BANK_LATENCY];
    const oto_vector *vector;
    int inputs, outputs, filled;
} oto_filter_bank;

void oto_bank_init(oto_filter_bank *bank, const oto_vector *vector, int inputs, int outputs);
void oto_bank_reset(oto_filter_bank *bank);
/* Takes and gives samples [first, first + count) of [channel][OTO_HOP]. When it returns true, call
 * oto_bank_analyse and then oto_bank_synthesise. Each has a spectrum for each of its channels. */
bool oto_bank_exchange(oto_filter_bank *bank, const float *in, float *out, int first, int count);
void oto_bank_analyse(oto_filter_bank *bank, oto_spectrum *spectra);
void oto_bank_synthesise(oto_filter_bank *bank, const oto_spectrum *spectra);
