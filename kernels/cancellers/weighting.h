/* Decides how far to believe the data in each band, and makes a filter of that.
 *
 * Whitening leaves steady partials slightly correlated with their own past, which passes for
 * feedback. The same leftover shows at lags beyond the path, where feedback cannot be, so it is
 * measured there. A tonal band is discounted, unless its loop may be near instability: then a
 * biased estimate is still better than none. */
#pragma once
#include "../vector/vector.h"
#include "window.h"

enum {
    OTO_BANDS = 48,
    OTO_BAND_LAGS = 32, /* of the autocorrelations from which spectra are taken */
    OTO_WEIGHTING_TAPS = 32,
    OTO_SIEVE_TAPS = 2 * OTO_BAND_LAGS - 1,
    OTO_TONAL_LAGS = 128,
    OTO_TONAL_MEMORY = 768
};

typedef struct {
    const oto_vector *vector;
    float hop_s;
    float cosines[OTO_BAND_LAGS][OTO_BANDS], lag_window[OTO_BAND_LAGS];
    float low[OTO_BANDS], lowest[OTO_BANDS];  /* how far each band belongs to those ranges */
    float past[OTO_TONAL_MEMORY + OTO_SLIDE]; /* of the whitened error */
    int past_start;
    float correlation[OTO_TONAL_LAGS + OTO_BAND_LAGS], chance;

    float heard[OTO_BANDS], heard_tonal[OTO_BANDS]; /* weights, and weighted tonality, of seconds */

    float taps[OTO_BAND_LAGS];   /* the filter for the data, last tap first */
    float sieve[OTO_SIEVE_TAPS]; /* a zero-phase one for the estimate, to drop what tones fake */
    float tonality;              /* mean over the bands; about 0.1 for noise */
    float loop_tonality;         /* the same over the bands where there is feedback */
    float peak_loop_power, peak_doubt;
    float clear_loop_power; /* the most, in any band, that tones and doubt cannot account for */
} oto_weighting;

void oto_weighting_init(oto_weighting *weighting, const oto_vector *vector, int rate_hz);
/* Takes a hop of whitened errors of unit variance. The path ends `path_end` samples back. */
void oto_weighting_listen(oto_weighting *weighting, const float *errors, int path_end);
/* Takes OTO_BAND_LAGS lags of the autocorrelation of the estimate, and of its expected error.
 * `present` is the share of the gain's power that is being given. */
void oto_weighting_design(oto_weighting *weighting, const float *path_lags, const float *doubt_lags,
                          float gain, float present);
