/* Swings the phase of the forward path slowly to and fro, at no cost in level. A steady tone then
 * stops looking like its own feedback. At rest the stage is a plain delay of `sections` samples. */
#pragma once
#include "../dsp/ramp.h"

enum { OTO_MAX_ALL_PASSES = 32 };

typedef struct {
    int sections, wanted_sections;
    float phase, phase_step, depth, depth_step;
    oto_ramp coefficient;
    float state[OTO_MAX_ALL_PASSES + 1]; /* each section's last input, then the last output */
} oto_modulator;

void oto_modulator_init(oto_modulator *modulator, int rate_hz);
/* Takes its delay out of `spare` samples, or none if they are too few. Call it only in silence. */
void oto_modulator_fit(oto_modulator *modulator, int spare);
/* Once a hop. */
void oto_modulator_update(oto_modulator *modulator, bool wanted);
void oto_modulator_process(oto_modulator *modulator, float *hop, int first, int end);
