/* Holds the output's level over minutes to a limit, while letting short loud sounds through. */
#pragma once
#include "../dsp/common.h"

typedef struct {
    double limit_power, mean_power, mean_weight;
    float fall, plunge, rise;
    float share; /* of the gain */
} oto_sustained;

/* `limit` is an RMS; 0 turns the stage off. */
void oto_sustained_init(oto_sustained *sustained, int rate_hz, float limit);
/* Once a hop, with the output's power over about the last 100 ms, and over the last hop. */
void oto_sustained_update(oto_sustained *sustained, float power, float hop_power);
