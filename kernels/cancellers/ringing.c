#include "ringing.h"

static const float MEMORY_S = 0.006f, COHERENT = 0.45f, GROWING_DB = 1, FORGET = 0.8f;
/* Onsets of voices and instruments grow for a lap or two, and after that by a few dB at most. */
static const float ONSET_LAPS = 1.5f, RISE_DB = 7;
static const float LIKELY_RISE_DB = 1, LIKELY_LOOP_POWER = 10; /* where ringing is to be expected */
static const float MARGIN_DB = 5, DEEPEST_DB = 40, RELEASE_DB_PER_S = 160;
static const float COLD_MARGIN_DB = 3,
                   COLD_RELEASE_DB_PER_S = 50; /* a path that is new takes longer to learn */

void oto_ringing_init(oto_ringing *ringing, const oto_vector *vector, int rate_hz) {
    *ringing = (oto_ringing){.vector = vector,
                             .spacing = oto_max_int(rate_hz / 16000, 1),
                             .hop_s = (float)OTO_HOP / (float)rate_hz,
                             .attenuation = 1};
}

static void add_treble(float *restrict treble, const float *restrict hop, int spacing) {
    for (int i = 0; i < OTO_HOP; i++)
        treble[i] += hop[i] - 2 * hop[i - spacing] + hop[i - 2 * spacing];
}

/* The largest squared correlation coefficient among the lags where a path is strongest. */
static float coherence(oto_ringing *ringing, const float *treble, const float *reference) {
    enum { PARTS = OTO_RING_LAGS / OTO_HOP };
    const float kept = 1 - ringing->hop_s / MEMORY_S;
    float *played = oto_make_room(ringing->played, OTO_RING_LAGS + OTO_HOP);
    float *powers = ringing->played_powers, products[OTO_RING_LAGS], largest[OTO_HOP] = {0},
          most = 0;
    oto_clear(played, OTO_HOP);
    add_treble(played, reference, ringing->spacing);
    for (int part = 0; part < PARTS; part++)
        powers[part] = powers[part + 1];
    powers[PARTS] = kept * powers[PARTS] + oto_hop_dot(played, played);
    ringing->power = kept * ringing->power + oto_hop_dot(treble, treble);
    ringing->vector->correlate(products, OTO_RING_LAGS, treble, OTO_HOP, ringing->played + 1);
    for (int part = 0; part < PARTS; part++) {
        const float scale = 2 / (ringing->power * (powers[part] + powers[part + 1]) + 1e-35f);
        float *sums = ringing->correlation + part * OTO_HOP;
        for (int i = 0; i < OTO_HOP; i++) {
            sums[i] = kept * sums[i] + products[part * OTO_HOP + i];
            largest[i] = oto_max(scale * sums[i] * sums[i], largest[i]);
        }
    }
    for (int i = 0; i < OTO_HOP; i++)
        most = oto_max(largest[i], most);
    return most;
}

/* Returns the treble's growth in the last lap. */
static float follow_growth(oto_ringing *ringing, bool coherent, int loop) {
    const int lap = oto_min_int(loop / OTO_HOP + 2, OTO_RING_HOPS - 1);
    const unsigned hop = ringing->hop++;
    const float level_db = ringing->levels_db[hop % OTO_RING_HOPS] =
        4.343f * logf(ringing->power + 1e-30f);
    const float growth_db = level_db - ringing->levels_db[(hop - (unsigned)lap) % OTO_RING_HOPS];
    if (coherent && growth_db > GROWING_DB) {
        ringing->laps += 1 / (float)lap;
        if (ringing->laps > ONSET_LAPS)
            ringing->rise_db += growth_db / (float)lap;
    } else {
        ringing->laps *= FORGET;
        ringing->rise_db *= FORGET;
    }
    ringing->growing = ringing->laps > ONSET_LAPS;
    return growth_db;
}

float oto_ringing_listen(oto_ringing *ringing, const float *const *cancelled, int microphones,
                         const oto_span *span, float known) {
    float treble[OTO_HOP] = {0}, ring_power = 0;
    for (int m = 0; m < microphones; m++)
        add_treble(treble, cancelled[m], ringing->spacing);
    const bool coherent = coherence(ringing, treble, span->reference) > COHERENT;
    const float growth_db = follow_growth(ringing, coherent, span->loop);
    const float unknown = 1 / (1 + known / LIKELY_LOOP_POWER);
    const float release_db =
        ringing->hop_s * (RELEASE_DB_PER_S + unknown * (COLD_RELEASE_DB_PER_S - RELEASE_DB_PER_S));
    ringing->cut_db = oto_max(ringing->cut_db - release_db, 0);
    if (ringing->rise_db > LIKELY_RISE_DB + unknown * (RISE_DB - LIKELY_RISE_DB)) {
        const float loop_db = oto_clamp(growth_db + ringing->cut_db, 0, DEEPEST_DB - MARGIN_DB);
        ring_power = powf(10, loop_db / 10);
        ringing->cut_db = loop_db + MARGIN_DB + unknown * COLD_MARGIN_DB;
        ringing->rise_db = ringing->laps = 0;
    }
    ringing->attenuation = ringing->cut_db > 0 ? powf(10, -ringing->cut_db / 20) : 1;
    return ring_power;
}
