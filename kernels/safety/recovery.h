/* Keeps the loop stable while it is in doubt whether the canceller still lines up with the path.
 * Only live mode arms it. */
#pragma once
#include "../dsp/common.h"

typedef struct {
    float state[2][2];
    float power, mean_power; /* of the last hop, and over a few */
} oto_band_meter;

typedef struct {
    oto_brake_mode mode;
    float floor; /* a gain that is stable however the canceller lies; 0 while unarmed */
    float rate_hz, hop_ms;
    bool pathless;    /* no path has been found, so a canceller has no place and must not adapt */
    float b0, a1, a2; /* a band-pass filter around the path's peak */
    oto_band_meter mic, cancelled;
    float converged_power; /* when the canceller last lined up */
    int settling;          /* samples until the glitch has left the loop */
    bool disturbed;        /* there has been an xrun since the hold began */
    float restored_db;     /* above the floor */
    float verifying_ms;
    float rise, fade;
    float share; /* of the gain */
} oto_recovery;

void oto_recovery_init(oto_recovery *recovery, int rate_hz);
/* 0 Hz says that there is no path. */
void oto_recovery_set_band(oto_recovery *recovery, float centre_hz);
void oto_recovery_set_mode(oto_recovery *recovery, oto_brake_mode mode, int round_trip);
/* Once a hop. `gain` is what would be given without the recovery; `ringing` that the output looks
 * like a howl. */
void oto_recovery_update(oto_recovery *recovery, const float *mic, const float *cancelled,
                         float gain, bool ringing, int round_trip);
