#include "weighting.h"

static const float MEMORY_S = 0.094f;
static const float CHANCE = 1.1f; /* leftover correlation up to this is not tonality */
/* The noise in a band is taken as so many times its true power, plus one. Below LOW_HZ lie the
 * strong harmonics of voices; below LOWEST_HZ their pitch, and no feedback to speak of. */
static const float TONAL = 3, LOW = 8, LOW_AND_TONAL = 80, LOWEST = 3000;
static const double LOW_HZ = 1200, LOWEST_HZ = 150;
static const float RISKY = 0.5f; /* the loop power, known or feared, that halves the discount */

/* Tones fake a loop power of SIEVE_TONAL times their tonality squared, weighted as the data were
 * and forgotten by LASTING at each design. Up to SIEVE_MOST of it is dropped from the low band. */
static const float SIEVE_TONAL = 0.15f, SIEVE_MOST = 0.1f, LASTING = 0.004f;
/* A band's loop power is beyond question where it exceeds so many times its tonality and its doubt.
 */
static const float FAKED_BY_TONES = 2.5f, FAKED_BY_DOUBT = 2;

/* The low band learns slowly, so most of its doubt is still the prior's, which is generous. */
static const float LOW_DOUBT_UNFOUNDED = 0.9f;

static float below(double hz, double corner_hz) {
    return (float)(1 / (1 + pow(hz / corner_hz, 8)));
}

void oto_weighting_init(oto_weighting *weighting, const oto_vector *vector, int rate_hz) {
    weighting->vector = vector;
    weighting->hop_s = (float)OTO_HOP / (float)rate_hz;
    weighting->taps[OTO_WEIGHTING_TAPS - 1] = weighting->sieve[OTO_SIEVE_TAPS / 2] = 1;
    for (int band = 0; band < OTO_BANDS; band++) {
        const double place = (band + 0.5) / OTO_BANDS;
        weighting->low[band] = below(place * rate_hz / 2, LOW_HZ);
        weighting->lowest[band] = below(place * rate_hz / 2, LOWEST_HZ);
        for (int lag = 0; lag < OTO_BAND_LAGS; lag++)
            weighting->cosines[lag][band] = (float)cos(OTO_PI * place * lag);
    }
    for (int lag = 0; lag < OTO_BAND_LAGS; lag++)
        weighting->lag_window[lag] =
            (float)((lag ? 2 : 1) * pow(cos(OTO_PI * lag / (2 * OTO_BAND_LAGS)), 2));
}

void oto_weighting_listen(oto_weighting *weighting, const float *errors, int path_end) {
    const oto_vector *vector = weighting->vector;
    float *newest = oto_slide(weighting->past, &weighting->past_start, OTO_TONAL_MEMORY),
          products[OTO_TONAL_LAGS];
    oto_copy(newest, errors, OTO_HOP);
    /* In a long loop, lags before the path serve as well. */
    const bool fits = path_end + OTO_TONAL_LAGS + OTO_HOP <= OTO_TONAL_MEMORY;
    const float *oldest = newest - (fits ? path_end : 2 * OTO_TONAL_LAGS) - OTO_TONAL_LAGS;
    const float kept = 1 - weighting->hop_s / MEMORY_S;
    vector->correlate(products, OTO_TONAL_LAGS, errors, OTO_HOP, oldest);
    for (int i = 0; i < OTO_TONAL_LAGS; i++)
        weighting->correlation[i] = kept * weighting->correlation[i] + products[i];
    weighting->chance = kept * kept * weighting->chance +
                        oto_hop_dot(errors, errors) * vector->dot(oldest, oldest, OTO_TONAL_LAGS);
}

static void spectrum(const oto_weighting *weighting, const float *lags, float scale, float *power) {
    oto_clear(power, OTO_BANDS);
    for (int lag = 0; lag < OTO_BAND_LAGS; lag++)
        weighting->vector->add_scaled(power, weighting->cosines[lag],
                                      scale * lags[lag] * weighting->lag_window[lag], OTO_BANDS);
    for (int band = 0; band < OTO_BANDS; band++)
        power[band] = oto_max(power[band], 0);
}

/* The minimum-phase filter whose power response is about 1 / inflation. */
static void fit_filter(oto_weighting *weighting, const float *inflation) {
    float lags[OTO_WEIGHTING_TAPS];
    double product = 1;
    for (int lag = 0; lag < OTO_WEIGHTING_TAPS; lag++)
        lags[lag] = weighting->vector->dot(weighting->cosines[lag], inflation, OTO_BANDS);
    for (int band = 0; band < OTO_BANDS; band++)
        product *= inflation[band];
    weighting->vector->predictor(weighting->taps, lags, OTO_WEIGHTING_TAPS - 1);
    const float scale = (float)pow(product, -0.5 / OTO_BANDS);
    for (int tap = 0; tap < OTO_WEIGHTING_TAPS; tap++)
        weighting->taps[tap] *= scale;
}

static void fit_sieve(oto_weighting *weighting, const float *dropped) {
    float *centre = weighting->sieve + OTO_SIEVE_TAPS / 2;
    for (int lag = 0; lag < OTO_BAND_LAGS; lag++) {
        const float sum = weighting->vector->dot(weighting->cosines[lag], dropped, OTO_BANDS);
        centre[lag] = centre[-lag] = -sum * weighting->lag_window[lag] / (2 * OTO_BANDS);
    }
    *centre = 1 + 2 * *centre;
}

void oto_weighting_design(oto_weighting *weighting, const float *path_lags, const float *doubt_lags,
                          float gain, float present) {
    float lags[OTO_BAND_LAGS], leftover[OTO_BANDS], loop[OTO_BANDS], doubt[OTO_BANDS];
    weighting->vector->correlate(lags, OTO_BAND_LAGS, weighting->correlation, OTO_TONAL_LAGS,
                                 weighting->correlation);
    spectrum(weighting, lags, 1 / (weighting->chance + 1e-3f), leftover);
    spectrum(weighting, path_lags, gain * gain, loop);
    spectrum(weighting, doubt_lags, gain * gain, doubt);

    float inflation[OTO_BANDS], dropped[OTO_BANDS], tonality = 0, loop_tonality = 0, loop_bands = 1;
    weighting->peak_loop_power = weighting->clear_loop_power = weighting->peak_doubt = 0;
    for (int band = 0; band < OTO_BANDS; band++) {
        const float tonal = oto_clamp(leftover[band] - CHANCE, 0, 1e3f), low = weighting->low[band];
        const float audible = 1 - weighting->lowest[band];
        const float known = audible * loop[band] / RISKY, feared = audible * doubt[band] / RISKY;
        inflation[band] = 1 + LOWEST * weighting->lowest[band] +
                          (LOW * low + (TONAL + LOW_AND_TONAL * low) * tonal) /
                              (1 + known * known + feared * feared);
        weighting->heard[band] += 1 / inflation[band] - LASTING * weighting->heard[band];
        weighting->heard_tonal[band] +=
            tonal / inflation[band] - LASTING * weighting->heard_tonal[band];
        const float lasting = weighting->heard_tonal[band] / weighting->heard[band];
        const float faked = oto_min(SIEVE_TONAL * lasting * lasting, SIEVE_MOST);
        const float suspect = oto_min(faked / (loop[band] + 1e-20f), 1);
        dropped[band] = oto_max(low * suspect * suspect, weighting->lowest[band]);
        tonality += tonal / OTO_BANDS;
        loop_tonality += tonal * known / (1 + known);
        loop_bands += known / (1 + known);
        const float clear = present * (loop[band] - FAKED_BY_DOUBT * doubt[band]) -
                            FAKED_BY_TONES * oto_max(tonal, lasting);
        weighting->clear_loop_power = oto_max((1 - low) * clear, weighting->clear_loop_power);
        weighting->peak_loop_power = oto_max(loop[band], weighting->peak_loop_power);
        weighting->peak_doubt =
            oto_max(doubt[band] * (1 - LOW_DOUBT_UNFOUNDED * low), weighting->peak_doubt);
    }
    weighting->tonality = tonality;
    weighting->loop_tonality = loop_tonality / loop_bands;
    fit_filter(weighting, inflation);
    fit_sieve(weighting, dropped);
}
