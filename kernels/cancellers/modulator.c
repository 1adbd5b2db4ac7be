/* A chain of first-order all-pass filters, (a + 1/z) / (1 + a/z), whose `a` follows a triangle. */
#include "modulator.h"

static const double DELAY_S = 0.00025, FADE_S = 0.2, SWING_HZ = 3;
static const float DEEPEST = 0.55f; /* a swing of about ±2 radians at 1 kHz, ±4 at 4 kHz */

void oto_modulator_init(oto_modulator *modulator, int rate_hz) {
    double hop_s = (double)OTO_HOP / rate_hz;
    *modulator = (oto_modulator){.wanted_sections = (int)(DELAY_S * rate_hz),
                                 .phase_step = (float)(SWING_HZ * hop_s),
                                 .depth_step = (float)(hop_s / FADE_S)};
}

void oto_modulator_fit(oto_modulator *modulator, int spare) {
    modulator->sections = spare >= modulator->wanted_sections ? modulator->wanted_sections : 0;
}

void oto_modulator_update(oto_modulator *modulator, bool wanted) {
    modulator->depth =
        oto_clamp(modulator->depth + (wanted ? 1 : -1) * modulator->depth_step, 0, 1);
    modulator->phase += modulator->phase_step - (modulator->phase >= 1 - modulator->phase_step);
    float triangle = 4 * fabsf(modulator->phase - 0.5f) - 1;
    modulator->coefficient =
        (oto_ramp){modulator->coefficient.to, DEEPEST * modulator->depth * triangle};
}

static void delay(oto_modulator *modulator, float *hop, int first, int end) {
    float line[OTO_MAX_ALL_PASSES + 1 + OTO_HOP];
    const int sections = modulator->sections, count = end - first;
    for (int s = 0; s <= sections; s++)
        line[sections - s] = modulator->state[s];
    for (int i = 0; i < count; i++)
        line[sections + 1 + i] = hop[first + i];
    for (int i = 0; i < count; i++)
        hop[first + i] = line[1 + i];
    for (int s = 0; s <= sections; s++)
        modulator->state[s] = line[sections + count - s];
}

void oto_modulator_process(oto_modulator *modulator, float *hop, int first, int end) {
    const oto_ramp ramp = modulator->coefficient;
    if (ramp.from == 0 && ramp.to == 0) {
        delay(modulator, hop, first, end);
        return;
    }
    for (int i = first; i < end; i++) {
        const float a = ramp.from + (ramp.to - ramp.from) * (float)i / OTO_HOP;
        float sample = hop[i];
        for (int s = 0; s < modulator->sections; s++) {
            const float out = a * (sample - modulator->state[s + 1]) + modulator->state[s];
            modulator->state[s] = sample;
            sample = out;
        }
        hop[i] = modulator->state[modulator->sections] = sample;
    }
}
