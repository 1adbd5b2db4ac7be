/* The transforms are matrix products: at this size a vector unit does them as fast as an FFT. */
#include "filter_bank.h"

enum { HOP = OTO_BANK_HOP, WINDOW = OTO_BANK_WINDOW, END = WINDOW - OTO_BANK_LATENCY };

void oto_bank_init(oto_filter_bank *bank, const oto_vector *vector, int inputs, int outputs) {
    bank->vector = vector;
    bank->inputs = inputs;
    bank->outputs = outputs;
    for (int n = 0; n < WINDOW; n++) {
        const double root_hann = sin(OTO_PI * (n - END + 0.5) / OTO_BANK_LATENCY);
        const double window =
            n < WINDOW - HOP ? sin(OTO_PI / 2 * (n + 0.5) / (WINDOW - HOP)) : root_hann;
        for (int k = 0; k < 2 * OTO_BINS; k++) {
            const double phase = OTO_PI * n * (k % OTO_BINS + 0.5) / OTO_BINS;
            const double wave = k < OTO_BINS ? cos(phase) : -sin(phase);
            bank->analysis[n][k] = (float)(window * wave);
            if (n >= END)
                bank->synthesis[k][n - END] =
                    (float)(root_hann * root_hann / window * wave / OTO_BINS);
        }
    }
    oto_bank_reset(bank);
}

void oto_bank_reset(oto_filter_bank *bank) {
    memset(bank->heard, 0, sizeof bank->heard);
    memset(bank->playing, 0, sizeof bank->playing);
    bank->filled = 0;
}

bool oto_bank_exchange(oto_filter_bank *bank, const float *in, float *out, int first, int count) {
    const int at = bank->filled + first;
    for (int c = 0; c < bank->inputs; c++)
        oto_copy(bank->heard[c] + WINDOW - HOP + at, in + c * OTO_HOP + first, count);
    for (int c = 0; c < bank->outputs; c++)
        oto_copy(out + c * OTO_HOP + first, bank->playing[c] + at, count);
    if (first + count < OTO_HOP)
        return false;
    bank->filled = (bank->filled + OTO_HOP) % HOP;
    return bank->filled == 0;
}

void oto_bank_analyse(oto_filter_bank *bank, oto_spectrum *spectra) {
    memset(spectra, 0, (size_t)bank->inputs * sizeof *spectra);
    bank->vector->dense((float *)spectra, (float *)bank->heard, (float *)bank->analysis,
                        bank->inputs, WINDOW, 2 * OTO_BINS);
    for (int c = 0; c < bank->inputs; c++)
        memmove(bank->heard[c], bank->heard[c] + HOP, (WINDOW - HOP) * sizeof(float));
}

void oto_bank_synthesise(oto_filter_bank *bank, const oto_spectrum *spectra) {
    for (int c = 0; c < bank->outputs; c++) {
        oto_copy(bank->playing[c], bank->playing[c] + HOP, HOP);
        oto_clear(bank->playing[c] + HOP, HOP);
    }
    bank->vector->dense((float *)bank->playing, (const float *)spectra, (float *)bank->synthesis,
                        bank->outputs, 2 * OTO_BINS, OTO_BANK_LATENCY);
}
