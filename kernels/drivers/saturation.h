/* out = drive + bend(travel) - travel, where the travel is the drive, low-passed.
 *
 * The bend is taken at four times the rate, and what it adds above half the rate is dropped, as a
 * microphone's converter would drop it. Soft sound passes exactly as it is. */
#pragma once
#include "../dsp/common.h"
#include "../include/saturation.h"

enum {
    OTO_OVERSAMPLING = 4,
    OTO_SATURATION_TAPS = 32, /* whole hops that hold 2 * OTO_SATURATION_REACH + 1 */
    OTO_SATURATION_FINE_TAPS = OTO_OVERSAMPLING * OTO_SATURATION_TAPS
};

typedef struct {
    oto_saturation_settings settings;
    float follow, travel;
    float up[OTO_OVERSAMPLING][OTO_SATURATION_TAPS], down[OTO_SATURATION_FINE_TAPS];
    float drive[OTO_SATURATION_TAPS], added[OTO_SATURATION_FINE_TAPS]; /* oldest first */
} oto_saturation;

void oto_saturation_init(oto_saturation *saturation, const oto_saturation_settings *settings);
float oto_saturation_bend(oto_saturation *saturation, const oto_vector *vector, float drive);

static inline float oto_saturation_play(oto_saturation *saturation, const oto_vector *vector,
                                        float drive) {
    return saturation->settings.peak > 0 ? oto_saturation_bend(saturation, vector, drive) : drive;
}
