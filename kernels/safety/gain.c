#include "gain.h"

static const double FADE_IN_S = 0.45;
static const double CAP_RISE_DB_PER_S = 10; /* slow enough for a cold canceller to keep ahead */

void oto_gain_init(oto_gain *gain, int rate_hz, bool fade_in) {
    double hop_s = (double)OTO_HOP / rate_hz;
    *gain = (oto_gain){.cap = INFINITY,
                       .reduction = {.to = !fade_in},
                       .capped = 1,
                       .fade = !fade_in,
                       .dip = 1,
                       .fall = oto_from_db(-OTO_FALL_DB_PER_S * hop_s),
                       .cap_rise = oto_from_db(CAP_RISE_DB_PER_S * hop_s),
                       .fade_in_step = (float)(hop_s / FADE_IN_S),
                       .fade_out_step = (float)(hop_s / OTO_FADE_OUT_S)};
}

void oto_gain_update(oto_gain *gain, float cap_share, float share) {
    float lowest = oto_gain_audible(gain) ? gain->capped * gain->fall : 0;
    gain->capped = oto_clamp(oto_clamp(cap_share, 1e-7f, 1), lowest, gain->capped * gain->cap_rise);

    gain->fading_out = gain->muted || (gain->fading_out && gain->fade > 0);
    float fade_step = gain->fading_out ? -gain->fade_out_step : gain->fade_in_step;
    gain->fade = oto_clamp(gain->fade + fade_step, 0, 1);
    gain->dip = oto_clamp(gain->dip + (gain->dipped ? -1 : 1) * gain->fade_out_step, 0, 1);
    /* Squared, the fade spends its time in the top 30 dB, where the canceller learns. */
    float fades = gain->fade * gain->fade * oto_ease(gain->dip);
    gain->reduction = (oto_ramp){gain->reduction.to, fades * gain->capped * share};
}
