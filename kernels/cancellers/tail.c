#include "tail.h"

static const float MEMORY_S = 10;
static const float PRIOR_LOOP_POWER = 2.5e-5f;               /* of each tap */
static const float TONAL = 30, STEADY = 1e4f, DOUBTFUL = 10; /* how much each slows it down */
static const float CLEAR = 2;     /* power over its noise at which a part counts */
static const float PEAKINESS = 4; /* of a path's power spectrum, over its mean */

int oto_tail_length(int taps) {
    enum { UNIT = OTO_TAIL_TURNS * OTO_TAIL_PART };
    return oto_min_int((taps + UNIT - 1) / UNIT * UNIT, OTO_MAX_TAIL);
}

void oto_tail_init(oto_tail *tail, const oto_vector *vector, int rate_hz, const float *filter,
                   int length) {
    tail->vector = vector;
    tail->length = length;
    tail->hop_s = (float)OTO_HOP / (float)rate_hz;
    oto_copy(tail->taps, filter, length);
    for (int part = 0; part < length / OTO_TAIL_PART; part++)
        tail->shares[part] = 1;
}

void oto_tail_predict(oto_tail *tail, const float *filter, const float *reference, unsigned hop) {
    const int section = tail->length / OTO_TAIL_TURNS, at = (int)(hop % OTO_TAIL_TURNS) * section;
    float echoes[OTO_TAIL_BATCH], shares = 0;
    oto_clear(oto_make_room(tail->echoes, OTO_TAIL_BATCH), OTO_HOP);
    for (int part = at / OTO_TAIL_PART; part < (at + section) / OTO_TAIL_PART; part++)
        shares += tail->shares[part];
    if (shares == 0)
        return;
    tail->vector->correlate(echoes, OTO_TAIL_BATCH, filter + at, section, reference + at);
    tail->vector->add_scaled(tail->echoes, echoes, 1, OTO_TAIL_BATCH);
}

/* An echo is coloured as the direct path is. So the regressor is the predicted feedback run back
 * through the path, which gives it the path's power spectrum and delays it to the tail's start. */
static const float *extend_regressor(oto_tail *tail, const oto_observation *seen, float scale) {
    const int states = seen->states;
    float forwards[OTO_MAX_STATES];
    oto_copy(oto_make_room(tail->feedback, states + OTO_HOP), seen->feedback, OTO_HOP);
    for (int i = 0; i < states; i++)
        forwards[i] = scale * seen->path[states - 1 - i];
    float *newest =
        oto_slide(tail->regressor, &tail->regressor_start, tail->length + OTO_TAIL_BATCH);
    tail->vector->correlate(newest, OTO_HOP, forwards, states, tail->feedback);
    return newest;
}

static void adapt_section(oto_tail *tail, unsigned hop, float trust, float *filter) {
    const oto_vector *vector = tail->vector;
    const int section = tail->length / OTO_TAIL_TURNS,
              first = (int)(hop % OTO_TAIL_TURNS) * section;
    const int parts = tail->length / OTO_TAIL_PART;
    float gradient[OTO_MAX_TAIL / OTO_TAIL_TURNS], forgotten = 0, mean_power = 0;
    vector->correlate(gradient, section, tail->errors, OTO_TAIL_BATCH,
                      tail->regressor + tail->regressor_start + 1 + first);
    for (int turn = 0; turn < OTO_TAIL_TURNS; turn++)
        forgotten += tail->forgotten[turn];
    for (int part = 0; part < parts; part++)
        mean_power += tail->powers[part] / (float)parts;
    for (int at = first; at < first + section; at += OTO_TAIL_PART) {
        /* What is not subtracted stays in the errors, and must not be counted again. */
        const int part = at / OTO_TAIL_PART;
        float *taps = tail->taps + at, *step = gradient + at - first;
        vector->add_scaled(step, taps, -oto_min(forgotten, 1) * (1 - tail->shares[part]),
                           OTO_TAIL_PART);
        vector->add_scaled(taps, step, 1, OTO_TAIL_PART);
        tail->powers[part] = vector->dot(taps, taps, OTO_TAIL_PART) / OTO_TAIL_PART;
        const float power = (tail->powers[part] + mean_power) / 2 + 1e-30f;
        const float share = tail->shares[part] = oto_max(1 - CLEAR * tail->variance / power, 0);
        for (int i = 0; i < OTO_TAIL_PART; i++)
            filter[at + i] = trust * share * taps[i];
    }
}

void oto_tail_adapt(oto_tail *tail, const oto_observation *seen, float doubt, float trust,
                    float *filter) {
    const float scale = 1 / (PEAKINESS * seen->path_energy + 1e-30f);
    const float *newest = extend_regressor(tail, seen, scale);
    const float weight = trust / (1 + TONAL * seen->tonality +
                                  STEADY * seen->steady * seen->steady + DOUBTFUL * doubt);
    const float gained = weight * scale * oto_hop_dot(seen->feedback, seen->feedback);
    tail->information = tail->information * (1 - tail->hop_s / MEMORY_S) + gained;
    const float step = 1 / (tail->information + seen->gain * seen->gain / PRIOR_LOOP_POWER);
    float *errors = oto_make_room(tail->errors, OTO_TAIL_BATCH);
    for (int i = 0; i < OTO_HOP; i++)
        errors[i] = step * weight * seen->errors[i];
    tail->forgotten[seen->hop % OTO_TAIL_TURNS] = step * gained;
    tail->variance = tail->variance * oto_max(1 - 2 * step * gained, 0) +
                     oto_hop_dot(newest, newest) * oto_hop_dot(errors, errors) / OTO_HOP;
    adapt_section(tail, seen->hop + 1, trust, filter); /* the one that predicts next */
}
