#include "gain.h"

static const double FADE_IN_S = 0.45, FADE_OUT_S = 0.008;
static const double FALL_DB_PER_S = 1500, RISE_DB_PER_S = 60;
static const double CAP_RISE_DB_PER_S = 10; /* slow enough for a cold canceller to keep ahead */

void oto_gain_init(oto_gain *gain, int rate_hz, float wanted) {
    double hop_s = (double)OTO_HOP / rate_hz;
    *gain = (oto_gain){.wanted = wanted,
                       .cap = INFINITY,
                       .volume = {wanted, wanted},
                       .capped = 1,
                       .dip = 1,
                       .fall = oto_from_db(-FALL_DB_PER_S * hop_s),
                       .rise = oto_from_db(RISE_DB_PER_S * hop_s),
                       .cap_rise = oto_from_db(CAP_RISE_DB_PER_S * hop_s),
                       .fade_in_step = (float)(hop_s / FADE_IN_S),
                       .fade_out_step = (float)(hop_s / FADE_OUT_S)};
}

void oto_gain_update(oto_gain *gain, float stage_gain, float share) {
    float was = gain->volume.to, volume = gain->wanted;
    bool audible = gain->reduction.to > 0;
    if (audible)
        volume = oto_clamp(volume, was * gain->fall, was * gain->rise);
    gain->volume = (oto_ramp){was, volume};

    float capped = oto_clamp(gain->cap / (volume * stage_gain), 1e-7f, 1);
    float lowest = audible ? gain->capped * gain->fall : 0;
    gain->capped = oto_clamp(capped, lowest, gain->capped * gain->cap_rise);

    float fade_step = gain->muted ? -gain->fade_out_step : gain->fade_in_step;
    gain->fade = oto_clamp(gain->fade + fade_step, 0, 1);
    gain->dip = oto_clamp(gain->dip + (gain->dipped ? -1 : 1) * gain->fade_out_step, 0, 1);
    /* Squared, the fade spends its time in the top 30 dB, where the canceller learns. */
    float fades = gain->fade * gain->fade * gain->dip * gain->dip * (3 - 2 * gain->dip);
    gain->reduction = (oto_ramp){gain->reduction.to, fades * gain->capped * share};
}
