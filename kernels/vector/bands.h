/* The compressor's inner loops. Those over OTO_BANDS or bins are left to the compiler. */
#include "../stages/compressor.h"
#include "elementary.h"

typedef struct {
    float *sums;
    const float *weights;
    int step;
} weighing;

/* sums[i] = sum over k of weights[k * step] * rows[k * down + i], for a hop of i. Two at once share
 * the loading of the rows. */
ROUTINE void weigh_twice(weighing a, weighing b, int count, const float *rows, int down) {
    enum { INTERLEAVED = HOP_VECS == 4 ? 1 : 4 / HOP_VECS };
    vec partial[INTERLEAVED][2][HOP_VECS];
    for (int j = 0; j < INTERLEAVED; j++)
        for (int v = 0; v < HOP_VECS; v++)
            partial[j][0][v] = partial[j][1][v] = vec_splat(0);
    for (int k = 0; k < count; k += INTERLEAVED)
        for (int j = 0; j < INTERLEAVED; j++, rows += down)
            for (int v = 0; v < HOP_VECS; v++) {
                vec row = vec_load(rows + v * LANES);
                partial[j][0][v] =
                    vec_fma(vec_splat(a.weights[(k + j) * a.step]), row, partial[j][0][v]);
                partial[j][1][v] =
                    vec_fma(vec_splat(b.weights[(k + j) * b.step]), row, partial[j][1][v]);
            }
    for (int which = 0; which < 2; which++)
        for (int v = 0; v < HOP_VECS; v++) {
            for (int j = 1; j < INTERLEAVED; j++)
                partial[0][which][v] = vec_add(partial[0][which][v], partial[j][which][v]);
            vec_store((which ? b.sums : a.sums) + v * LANES, partial[0][which][v]);
        }
}

/* Fills the whole hop. A sample that has arrived does not depend on those that have not. */
ROUTINE void filter_bands(oto_compressor *compressor) {
    const int taps = 2 * compressor->settings.bins;
    const float *oldest = compressor->now - (taps - 1);
    if (!compressor->fading) {
        correlate_hop(compressor->filtered, compressor->filter, taps, oldest);
        return;
    }
    float from[OTO_HOP], to[OTO_HOP];
    weigh_twice((weighing){from, compressor->old_filter, 1}, (weighing){to, compressor->filter, 1},
                taps, oldest, 1);
    const float step = 1 / (float)(OTO_HOP * compressor->settings.period_hops);
    const int done = OTO_HOP * compressor->hop + 1;
    for (int i = 0; i < OTO_HOP; i++)
        compressor->filtered[i] = from[i] + (float)(done + i) * step * (to[i] - from[i]);
}

/* One band a lane. Being complex, a detector's output has a steady power for a steady tone. */
ROUTINE void measure_bands(const oto_compressor *compressor, oto_detectors *detectors,
                           const float *hop) {
    const oto_compressor_settings *settings = &compressor->settings;
    for (int band = 0; band < settings->bands; band += LANES) {
        vec real[OTO_DETECTOR_POLES], imag[OTO_DETECTOR_POLES];
        for (int pole = 0; pole < OTO_DETECTOR_POLES; pole++) {
            real[pole] = vec_load(detectors->real[pole] + band);
            imag[pole] = vec_load(detectors->imag[pole] + band);
        }
        vec energy = vec_load(detectors->energy + band);
        for (int i = 0; i < OTO_HOP; i++) {
            vec x = vec_mul(vec_splat(hop[i]), vec_load(settings->detector_gain + band));
            vec y = vec_splat(0);
            for (int pole = 0; pole < OTO_DETECTOR_POLES; pole++) {
                vec along = vec_load(settings->pole_real[pole] + band);
                vec across = vec_load(settings->pole_imag[pole] + band);
                vec back = vec_mul(across, vec_splat(-1));
                x = vec_fma(back, imag[pole], vec_fma(along, real[pole], x));
                y = vec_fma(across, real[pole], vec_fma(along, imag[pole], y));
                real[pole] = x;
                imag[pole] = y;
            }
            energy = vec_add(energy, vec_fma(x, x, vec_mul(y, y)));
        }
        for (int pole = 0; pole < OTO_DETECTOR_POLES; pole++) {
            vec_store(detectors->real[pole] + band, real[pole]);
            vec_store(detectors->imag[pole] + band, imag[pole]);
        }
        vec_store(detectors->energy + band, energy);
    }
}

/* sin(2π turns), for up to a thousand turns either way. */
ROUTINE float fast_sine(float turns) {
    float near = turns - (float)((int32_t)(turns + 1024.5f) - 1024);
    float x = 6.28318531f * oto_max(oto_min(near, 0.5f - near), -0.5f - near), x2 = x * x;
    float tail = 1 / 362880.f - x2 * (1 / 39916800.f);
    return x + x * x2 * (-1 / 6.f + x2 * (1 / 120.f + x2 * (-1 / 5040.f + x2 * tail)));
}

/* Turns the gains into a spectrum, and that into taps. With time shifted by half a sample, the
 * sines of the inverse transform are its cosines reversed and of alternating sign, and the two
 * halves of the filter are the sum and the difference of the same two products. */
ROUTINE void design_filter(const oto_compressor *compressor, float *restrict filter) {
    const int bins = compressor->settings.bins;
    float *restrict real = compressor->work, *restrict imag = real + bins;
    float *restrict even = imag + bins + OTO_HOP, *restrict odd = even + bins;
    for (int bin = 0; bin < bins; bin += LANES) {
        vec magnitude = vec_splat(0), phase = vec_load(compressor->half_sample + bin);
        for (int band = 0; band < compressor->settings.bands; band++) {
            const float *shape = compressor->shapes + 2 * band * bins + bin;
            vec gain = vec_splat(compressor->gain_db[band]);
            magnitude = vec_fma(gain, vec_load(shape), magnitude);
            phase = vec_fma(gain, vec_load(shape + bins), phase);
        }
        vec_store(real + bin, magnitude);
        vec_store(imag + bin, phase);
    }
    imag[bins] = -fast_exp2(oto_clamp(imag[0], -60, 40));
    for (int bin = 0; bin < bins; bin++) {
        float magnitude = fast_exp2(oto_clamp(real[bin], -60, 40)), phase = bin ? imag[bin] : 0;
        real[bin] = magnitude * fast_sine(phase + 0.25f);
        imag[bin] = magnitude * fast_sine(phase);
    }
    for (int tap = 0; tap < bins; tap += OTO_HOP)
        weigh_twice((weighing){even + tap, real, 1}, (weighing){odd + tap, imag + bins, -1}, bins,
                    compressor->cosines + tap, bins);
    for (int tap = 0; tap < bins; tap++) {
        const float sines = odd[tap] * (float)(1 - 2 * (tap & 1));
        filter[tap] = even[tap] + sines;
        even[tap] -= sines;
    }
    for (int tap = 0; tap < bins; tap++)
        filter[bins + tap] = even[bins - 1 - tap];
}

ROUTINE float glide(const oto_compressor *compressor, float from_db, float to_db) {
    return oto_clamp(to_db, from_db - compressor->glide_fall_db,
                     from_db + compressor->glide_rise_db);
}

/* The limits, and the gain that the engine is told of, follow a retuning without a step. */
ROUTINE void update_glides(oto_compressor *compressor) {
    const oto_compressor_settings *settings = &compressor->settings;
    float excess_db = 0, limit_db = -INFINITY, lowest_db = INFINITY;
    compressor->gliding = false;
    for (int band = 0; band < settings->bands; band++) {
        float *glide_db = compressor->glide_db + band, *band_db = compressor->limit_db + band;
        *glide_db = glide(compressor, *glide_db, 0);
        *band_db = glide(compressor, *band_db, settings->band_limit_db[band]);
        compressor->gliding |= *glide_db != 0 || *band_db != settings->band_limit_db[band];
        excess_db = oto_max(*glide_db, excess_db);
        limit_db = oto_max(*band_db, limit_db);
        lowest_db = oto_min(*band_db, lowest_db);
    }
    const float log2_per_db = 0.166096405f;
    compressor->peak_gain = fast_exp2((settings->peak_gain_db + excess_db) * log2_per_db);
    const float max_output = fast_exp2((limit_db + settings->limit_margin_db) * log2_per_db);
    compressor->max_output_power = max_output * max_output;
    compressor->watched_power =
        lowest_db < limit_db ? fast_exp2(2 * (lowest_db - 10) * log2_per_db) : INFINITY;
    compressor->limiter.ceiling = 1.33f * max_output; /* a sine's peak, less the guard's jitter */
}

ROUTINE void update_bands(oto_compressor *compressor) {
    /* A band hears at least this share of its neighbours' power, so that a loud tone does not cut a
     * notch too steep for the filter. */
    const float spread = 0.01f;
    const float unheard_db = 0.01f; /* a change too small to be worth a new filter */
    const oto_compressor_settings *settings = &compressor->settings;
    if (compressor->gliding)
        update_glides(compressor);
    float gain_db[OTO_BANDS], energies[OTO_BANDS + 2] = {0};
    oto_copy(energies + 1, compressor->input.energy, OTO_BANDS);
    float squeeze_db[OTO_BANDS];
    int moved = 0, limited = 0;
    for (int band = 0; band < OTO_BANDS; band++) {
        const float beside = spread * oto_max(energies[band], energies[band + 2]);
        float heard = 3.01029996f * fast_log2(oto_max(energies[band + 1], beside) + 1e-30f);
        heard = oto_max(heard, settings->floor_db);
        float level = compressor->level_db[band], crest = compressor->crest_db[band];
        const float attack = settings->attack[band], release = settings->release[band];
        compressor->level_db[band] = level + (heard > level ? attack : release) * (heard - level);
        compressor->crest_db[band] = crest = oto_max(heard, crest + release * (heard - crest));
        compressor->input.energy[band] = 0;
        float wanted = oto_compressor_gain_db(compressor, band) + compressor->glide_db[band];
        gain_db[band] = oto_min(wanted, compressor->limit_db[band] - crest) + compressor->trim_db;
        limited |= (band < settings->bands) & (gain_db[band] < wanted);
        /* Below the knee, what is missing is the expansion's doing. */
        const bool compressed = compressor->level_db[band] > settings->expansion_knee_db[band];
        squeeze_db[band] = (compressed ? settings->gain_db[band] : wanted) - gain_db[band];
        moved |= (band < settings->bands) &
                 (fabsf(gain_db[band] - compressor->gain_db[band]) > unheard_db);
    }
    compressor->limiting = limited;
    compressor->squeeze_db = 0;
    for (int band = 0; band < settings->bands; band++)
        compressor->squeeze_db = oto_max(squeeze_db[band], compressor->squeeze_db);
    compressor->fading = moved;
    if (!moved)
        return;
    float *spare = compressor->old_filter;
    compressor->old_filter = compressor->filter;
    compressor->filter = spare;
    oto_copy(compressor->gain_db, gain_db, OTO_BANDS);
    design_filter(compressor, spare);
}
