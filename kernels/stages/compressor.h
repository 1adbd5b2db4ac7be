/* One ear of the compressor, shared with its vector routines. */
#pragma once
#include "../include/compressor.h"
#include "../safety/limiter.h"

typedef struct oto_detectors {
    float real[OTO_DETECTOR_POLES][OTO_BANDS], imag[OTO_DETECTOR_POLES][OTO_BANDS];
    float energy[OTO_BANDS]; /* so far in this period */
} oto_detectors;

typedef struct oto_compressor {
    const oto_vector *vector;
    oto_compressor_settings settings;
    oto_limiter limiter;
    int hop; /* within the period */
    float peak_gain, squeeze_db;
    bool limiting;

    oto_detectors input, output;
    float level_db[OTO_BANDS]; /* follows at the attack and release times */
    float crest_db[OTO_BANDS]; /* the same, but rises at once */
    float glide_db[OTO_BANDS]; /* what is left of the last retuning's step */
    float limit_db[OTO_BANDS]; /* on its way to the settings' limit */
    float gain_db[OTO_BANDS];  /* that `filter` gives */
    float glide_rise_db, glide_fall_db;
    bool gliding;

    float trim_db, trim_rise_db, trim_fall_db; /* keeps the sum of the bands under the maximum */
    float output_power, max_output_power, power_weight;
    float watched_power; /* above this output, a band may be over a limit that is not the highest */
    float overload_s, period_s;
    bool overloaded; /* in this period */

    float filtered[OTO_HOP], limited[OTO_HOP];
    bool fading;                /* from `old_filter` to `filter`, over this period */
    float *filter, *old_filter; /* last tap first */
    float *history, *now;
    float *shapes, *cosines, *half_sample, *work;
} oto_compressor;

/* The gain that the settings ask for in a band, at its present level. */
static inline float oto_compressor_gain_db(const oto_compressor *compressor, int band) {
    const oto_compressor_settings *law = &compressor->settings;
    const float level = compressor->level_db[band];
    const float expansion = law->expansion[band] * oto_max(law->expansion_knee_db[band] - level, 0);
    return law->gain_db[band] - oto_min(expansion, law->deepest_expansion_db) -
           law->compression[band] * oto_max(level - law->knee_db[band], 0) -
           law->loud_compression[band] * oto_max(level - law->loud_knee_db[band], 0);
}
