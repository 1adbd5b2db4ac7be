/* Swings the phase of the forward path slowly to and fro, at no cost in level. A steady tone then
 * stops looking like its own feedback. At rest the stage is a plain delay of `sections` samples. */
#pragma once
#include "gain.h"

enum { OTO_MAX_SWAY_SECTIONS = 32 };

typedef struct {
    int sections, wanted_sections;
    float phase, phase_step, depth, depth_step;
    oto_ramp coefficient;
    float state[OTO_MAX_SWAY_SECTIONS + 1]; /* each section's last input, then the last output */
} oto_sway;

void oto_sway_init(oto_sway *sway, int rate_hz);
/* Takes its delay out of `spare` samples, or none if they are too few. Call it only in silence. */
void oto_sway_fit(oto_sway *sway, int spare);
/* Once a hop. */
void oto_sway_update(oto_sway *sway, bool wanted);
void oto_sway_process(oto_sway *sway, float *hop, int first, int end);
