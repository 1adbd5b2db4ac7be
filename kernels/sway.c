/* A chain of first-order all-pass filters, (a + 1/z) / (1 + a/z), whose `a` follows a triangle. */
#include "sway.h"

static const double DELAY_S = 0.00025, FADE_S = 0.2, SWING_HZ = 3;
static const float DEEPEST = 0.55f; /* a swing of about ±2 radians at 1 kHz, ±4 at 4 kHz */

void oto_sway_init(oto_sway *sway, int rate_hz) {
    double hop_s = (double)OTO_HOP / rate_hz;
    *sway = (oto_sway){.wanted_sections = (int)(DELAY_S * rate_hz),
                       .phase_step = (float)(SWING_HZ * hop_s),
                       .depth_step = (float)(hop_s / FADE_S)};
}

void oto_sway_fit(oto_sway *sway, int spare) {
    sway->sections = spare >= sway->wanted_sections ? sway->wanted_sections : 0;
}

void oto_sway_update(oto_sway *sway, bool wanted) {
    sway->depth = oto_clamp(sway->depth + (wanted ? 1 : -1) * sway->depth_step, 0, 1);
    sway->phase += sway->phase_step - (sway->phase >= 1 - sway->phase_step);
    float triangle = 4 * fabsf(sway->phase - 0.5f) - 1;
    sway->coefficient = (oto_ramp){sway->coefficient.to, DEEPEST * sway->depth * triangle};
}

static void delay(oto_sway *sway, float *hop, int first, int end) {
    float line[OTO_MAX_SWAY_SECTIONS + 1 + OTO_HOP];
    const int sections = sway->sections, count = end - first;
    for (int s = 0; s <= sections; s++)
        line[sections - s] = sway->state[s];
    for (int i = 0; i < count; i++)
        line[sections + 1 + i] = hop[first + i];
    for (int i = 0; i < count; i++)
        hop[first + i] = line[1 + i];
    for (int s = 0; s <= sections; s++)
        sway->state[s] = line[sections + count - s];
}

void oto_sway_process(oto_sway *sway, float *hop, int first, int end) {
    const oto_ramp ramp = sway->coefficient;
    if (ramp.from == 0 && ramp.to == 0) {
        delay(sway, hop, first, end);
        return;
    }
    for (int i = first; i < end; i++) {
        const float a = ramp.from + (ramp.to - ramp.from) * (float)i / OTO_HOP;
        float sample = hop[i];
        for (int s = 0; s < sway->sections; s++) {
            const float out = a * (sample - sway->state[s + 1]) + sway->state[s];
            sway->state[s] = sample;
            sample = out;
        }
        hop[i] = sway->state[sway->sections] = sample;
    }
}
