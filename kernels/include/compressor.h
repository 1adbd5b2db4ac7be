/* What the compressor's table holds. Levels are in dB over an RMS of 1, and gains in dB. */
#pragma once
#include "otoloop.h"

enum {
    OTO_BANDS = 16, /* room for bands; the unused ones are zeros */
    OTO_DETECTOR_POLES = 4
};

typedef struct {
    int rate_hz, lookahead;
    int bands;
    int bins;        /* whole hops; the filter has twice as many taps */
    int period_hops; /* between updates of the gains */
    int linked;      /* whether two ears, with the same bands, share their levels */
    float peak_gain_db;

    /* Each band's level detector is a chain of complex poles. */
    float pole_real[OTO_DETECTOR_POLES][OTO_BANDS], pole_imag[OTO_DETECTOR_POLES][OTO_BANDS];
    float detector_gain[OTO_BANDS];
    float attack[OTO_BANDS], release[OTO_BANDS]; /* share of the way to go in one update */
    float floor_db;                              /* anything quieter counts as this level */

    /* The gain falls by `expansion` for each dB below the first knee, by `compression` for each dB
     * above the second, and by a further `loud_compression` for each dB above the third. */
    float gain_db[OTO_BANDS];
    float expansion_knee_db[OTO_BANDS], knee_db[OTO_BANDS], loud_knee_db[OTO_BANDS];
    float expansion[OTO_BANDS], compression[OTO_BANDS], loud_compression[OTO_BANDS];
    float deepest_expansion_db;
    float band_limit_db[OTO_BANDS];
    float limit_margin_db; /* by which all bands together may pass the highest band limit */
} oto_compressor_settings;

/* For each ear, the table has these settings and then the shapes, as [OTO_BANDS][2][bins]: what
 * 1 dB in a band adds to the filter's log2 magnitude, and to its phase in turns, at the frequencies
 * bin / (2 bins) of the rate. Bin 0 has no phase, so that place holds the log2 magnitude at half
 * the rate. */

/* Each band's gain in force, less its gain for soft sound. Like meters, they may be read while the
 * audio thread writes. */
void oto_compressor_gains(const oto_stage *stage, int ear, float *gains_db);
