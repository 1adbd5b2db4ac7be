/* Multiband compression without a filter bank in the sound's way. A side chain measures each band,
 * and every millisecond the bands' gains become one minimum-phase filter, to which the sound
 * crossfades. The logarithm of such a filter is linear in the gains in dB, so it takes no solving.
 * Equal gains give a plain wire, and a band's centre gets that band's gain whatever the others do.
 *
 * Three things hold the output down: a limit in each band, which acts within milliseconds; a quick
 * peak limiter for the time until it does; and a slow trim, for bands that add up to too much. */
#include "compressor.h"
#include "../vector/vector.h"

enum { SLIDE = 256 }; /* samples between moves of the history back to its start */
static const double GLIDE_RISE_DB_PER_S = 60, GLIDE_FALL_DB_PER_S = 500;
static const double TRIM_RISE_DB_PER_S = 15, TRIM_FALL_DB_PER_S = 200, POWER_S = 0.008;
static const float DEEPEST_TRIM_DB = -60, BAND_SLACK_DB = 0.25f;
/* The trim leaves the first moments of an overload to the bands, and forgets them at this pace. */
static const float ONSET_S = 0.005f, FORGIVEN = 0.02f;
/* So quick that an onset's overshoot leaves no dent to lengthen the attack. */
static const double PEAK_HOLD_S = 0.0005, PEAK_RELEASE_DB_PER_S = 10000;

typedef struct {
    oto_stage stage;
    int ears;
    oto_compressor compressors[OTO_MAX_EARS];
} compressor_stage;

static int taps(const oto_compressor *compressor) { return 2 * compressor->settings.bins; }

/* A tone between two centres can get more gain than either band means it to. */
static bool band_is_over(oto_compressor *compressor) {
    bool over = false;
    for (int band = 0; band < compressor->settings.bands; band++)
        over |= compressor->output.energy[band] >
                oto_from_db(2 * (compressor->limit_db[band] + BAND_SLACK_DB));
    oto_clear(compressor->output.energy, OTO_BANDS);
    return over;
}

static void update_trim(oto_compressor *compressor) {
    const bool over = (compressor->output.energy[0] > 0 && band_is_over(compressor)) ||
                      compressor->overloaded ||
                      compressor->output_power > compressor->max_output_power;
    const float spent_s = compressor->period_s * (over ? 1 : -FORGIVEN);
    compressor->overload_s = oto_clamp(compressor->overload_s + spent_s, 0, 2 * ONSET_S);
    const float step = over && compressor->overload_s > ONSET_S ? -compressor->trim_fall_db
                                                                : compressor->trim_rise_db;
    compressor->trim_db = oto_clamp(compressor->trim_db + step, DEEPEST_TRIM_DB, 0);
    compressor->overloaded = false;
}

static void end_hop(oto_compressor *compressor) {
    int over = 0;
    for (int i = 0; i < OTO_HOP; i++)
        over |= fabsf(compressor->filtered[i]) > compressor->limiter.ceiling;
    compressor->overloaded |= over;
    float power = oto_hop_dot(compressor->limited, compressor->limited) / OTO_HOP;
    compressor->output_power += compressor->power_weight * (power - compressor->output_power);

    compressor->vector->measure_bands(compressor, &compressor->input, compressor->now);
    if (compressor->output_power > compressor->watched_power)
        compressor->vector->measure_bands(compressor, &compressor->output, compressor->limited);
    compressor->hop++;

    compressor->now += OTO_HOP;
    if (compressor->now == compressor->history + taps(compressor) + SLIDE) {
        compressor->now -= SLIDE;
        memmove(compressor->history, compressor->history + SLIDE,
                (size_t)taps(compressor) * sizeof(float));
    }
}

static inline void run(oto_compressor *compressor, const float *in, float *out, int first,
                       int count) {
    oto_copy(compressor->now + first, in + first, count);
    compressor->vector->filter_bands(compressor);
    oto_limiter_process(&compressor->limiter, compressor->filtered, compressor->limited, first,
                        count);
    oto_copy(out + first, compressor->limited + first, count);
    if (first + count == OTO_HOP)
        end_hop(compressor);
}

static void publish(compressor_stage *self, int ear) {
    self->stage.peak_gain[ear] = self->compressors[ear].peak_gain;
    self->stage.squeeze_db[ear] = self->compressors[ear].squeeze_db;
    self->stage.limiting[ear] = self->compressors[ear].limiting;
    self->stage.meters[ear] = -self->compressors[ear].squeeze_db;
}

/* Both ears go by the louder in each band, so their gains move together. */
static void link_ears(oto_detectors *left, oto_detectors *right) {
    for (int band = 0; band < OTO_BANDS; band++)
        left->energy[band] = right->energy[band] = oto_max(left->energy[band], right->energy[band]);
}

static void end_period(compressor_stage *self) {
    if (self->compressors[0].settings.linked)
        link_ears(&self->compressors[0].input, &self->compressors[1].input);
    for (int ear = 0; ear < self->ears; ear++) {
        oto_compressor *compressor = &self->compressors[ear];
        compressor->hop = 0;
        update_trim(compressor);
        compressor->vector->update_bands(compressor);
        publish(self, ear);
    }
}

static void process(oto_stage *stage, const float *in, float *out, int first, int count) {
    compressor_stage *self = (compressor_stage *)stage;
    for (int ear = 0; ear < self->ears; ear++, in += OTO_HOP, out += OTO_HOP) {
        if (count == OTO_HOP) /* constant bounds unroll */
            run(&self->compressors[ear], in, out, 0, OTO_HOP);
        else
            run(&self->compressors[ear], in, out, first, count);
    }
    if (self->compressors[0].hop == self->compressors[0].settings.period_hops)
        end_period(self);
}

static void glide_to(oto_compressor *compressor, const oto_compressor_settings *settings) {
    float was_db[OTO_BANDS];
    for (int band = 0; band < settings->bands; band++)
        was_db[band] = oto_compressor_gain_db(compressor, band) + compressor->glide_db[band];
    compressor->settings = *settings;
    compressor->gliding = true;
    for (int band = 0; band < settings->bands; band++)
        compressor->glide_db[band] = was_db[band] - oto_compressor_gain_db(compressor, band);
}

/* The other must have the same bands. */
static void retune(oto_stage *stage, const oto_stage *like) {
    compressor_stage *self = (compressor_stage *)stage;
    for (int ear = 0; ear < self->ears; ear++) {
        const oto_compressor_settings *next =
            &((const compressor_stage *)like)->compressors[ear].settings;
        if (memcmp(next, &self->compressors[ear].settings, sizeof *next))
            glide_to(&self->compressors[ear], next);
    }
}

static void make_tables(oto_compressor *compressor) {
    const int bins = compressor->settings.bins;
    for (int bin = 0; bin < bins; bin++) {
        compressor->half_sample[bin] = (float)(-0.25 * bin / bins);
        for (int tap = 0; tap < bins; tap++)
            compressor->cosines[bin * bins + tap] =
                (float)(cos(OTO_PI * bin * (tap + 0.5) / bins) / (bin ? bins : 2 * bins));
    }
}

static float *take(float **memory, int count) { return (*memory += count) - count; }

static int floats_needed(int bins) {
    return (OTO_BANDS + 5) * 2 * bins + (bins + 1) * bins + OTO_HOP + SLIDE;
}

/* Starts afresh, with the settings and the shapes that it has. */
static void start(oto_compressor *compressor, float *memory) {
    const oto_compressor_settings settings = compressor->settings;
    const int bins = settings.bins, length = 2 * bins;
    const double hop_s = (double)OTO_HOP / settings.rate_hz;
    const double period_s = hop_s * settings.period_hops;
    *compressor = (oto_compressor){.vector = compressor->vector,
                                   .settings = settings,
                                   .gliding = true,
                                   .period_s = (float)period_s,
                                   .glide_rise_db = (float)(GLIDE_RISE_DB_PER_S * period_s),
                                   .glide_fall_db = (float)(GLIDE_FALL_DB_PER_S * period_s),
                                   .trim_rise_db = (float)(TRIM_RISE_DB_PER_S * period_s),
                                   .trim_fall_db = (float)(TRIM_FALL_DB_PER_S * period_s),
                                   .power_weight = (float)(hop_s / POWER_S),
                                   .gain_db = {INFINITY}};
    compressor->shapes = take(&memory, OTO_BANDS * length);
    oto_clear(memory, floats_needed(bins) - OTO_BANDS * length);
    compressor->filter = take(&memory, length);
    compressor->old_filter = take(&memory, length);
    compressor->work = take(&memory, 2 * length + OTO_HOP);
    compressor->history = take(&memory, length + SLIDE);
    compressor->half_sample = take(&memory, bins);
    compressor->cosines = take(&memory, bins * bins);
    compressor->now = compressor->history + length;

    make_tables(compressor);
    oto_limiter_init(&compressor->limiter, settings.rate_hz, settings.lookahead, 0);
    compressor->limiter.hold_samples = (int)(PEAK_HOLD_S * settings.rate_hz);
    compressor->limiter.release = oto_from_db(PEAK_RELEASE_DB_PER_S / settings.rate_hz);
    for (int band = 0; band < OTO_BANDS; band++)
        compressor->level_db[band] = compressor->crest_db[band] = settings.floor_db;
    oto_copy(compressor->limit_db, settings.band_limit_db, OTO_BANDS);
    compressor->vector->update_bands(compressor);
}

static void reset(oto_stage *stage) {
    compressor_stage *self = (compressor_stage *)stage;
    for (int ear = 0; ear < self->ears; ear++) {
        start(&self->compressors[ear], self->compressors[ear].shapes);
        publish(self, ear);
    }
}

void oto_compressor_gains(const oto_stage *stage, int ear, float *gains_db) {
    const oto_compressor *compressor = &((const compressor_stage *)stage)->compressors[ear];
    for (int band = 0; band < compressor->settings.bands; band++)
        gains_db[band] = compressor->gain_db[band] - compressor->settings.gain_db[band];
}

oto_stage *oto_compressor_create(const oto_stage_setup *setup) {
    oto_compressor_settings settings;
    memcpy(&settings, setup->table, sizeof settings);
    const int floats = floats_needed(settings.bins);
    const size_t head = (sizeof(compressor_stage) + 63) / 64 * 64;
    compressor_stage *self = oto_allocate(head + (size_t)(setup->ears * floats) * sizeof(float));
    if (!self)
        return NULL;
    self->stage = (oto_stage){.process = process, .reset = reset, .retune = retune};
    self->ears = setup->ears;
    for (int ear = 0; ear < setup->ears; ear++) {
        oto_compressor *compressor = &self->compressors[ear];
        const float *table = setup->table + ear * setup->table_length / setup->ears;
        memcpy(&compressor->settings, table, sizeof settings);
        compressor->vector = setup->vector;
        compressor->shapes = (float *)((char *)self + head) + ear * floats;
        oto_copy(compressor->shapes, table + sizeof settings / sizeof *table,
                 OTO_BANDS * taps(compressor));
    }
    reset(&self->stage);
    return &self->stage;
}
