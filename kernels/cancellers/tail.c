#include "tail.h"

static const float MEMORY_S = 10;
static const float PRIOR_LOOP_POWER = 2e-5f;                 /* of each tap */
static const float TONAL = 30, STEADY = 1e4f, DOUBTFUL = 10; /* how much each slows it down */
static const float CLEAR = 2;     /* power over its noise at which a part counts */
static const float PEAKINESS = 4; /* of a path's power spectrum, over its mean */

void oto_tail_init(oto_tail *tail, const oto_vector *vector, int rate_hz, const float *filter,
                   int length) {
    tail->vector = vector;
    tail->length = length;
    tail->hop_s = (float)OTO_HOP / (float)rate_hz;
    oto_copy(tail->taps, filter, length);
    for (int part = 0; part < length / OTO_TAIL_PART; part++)
        tail->shares[part] = 1;
}

/* An echo is coloured as the direct path is. So the regressor is the predicted feedback run back
 * through the path, which gives it the path's power spectrum and delays it to the tail's start. */
static const float *extend_regressor(oto_tail *tail, const oto_observation *seen, float scale) {
    const int states = seen->states;
    float forwards[OTO_MAX_STATES];
    oto_copy(oto_make_room(tail->feedback, states + OTO_HOP), seen->feedback, OTO_HOP);
    for (int i = 0; i < states; i++)
        forwards[i] = scale * seen->path[states - 1 - i];
    float *newest = oto_make_room(tail->regressor, tail->length + OTO_HOP);
    tail->vector->correlate(newest, OTO_HOP, forwards, states, tail->feedback);
    return newest;
}

void oto_tail_adapt(oto_tail *tail, const oto_observation *seen, float doubt, float trust,
                    float *filter) {
    const oto_vector *vector = tail->vector;
    const int length = tail->length;
    const float scale = 1 / (PEAKINESS * seen->path_energy + 1e-30f);
    const float *newest = extend_regressor(tail, seen, scale);
    const float weight = trust / (1 + TONAL * seen->tonality +
                                  STEADY * seen->steady * seen->steady + DOUBTFUL * doubt);
    const float gained = weight * scale * oto_hop_dot(seen->feedback, seen->feedback);
    tail->information = tail->information * (1 - tail->hop_s / MEMORY_S) + gained;
    const float step = 1 / (tail->information + seen->gain * seen->gain / PRIOR_LOOP_POWER);
    float errors[OTO_HOP], gradient[OTO_MAX_TAIL];
    for (int i = 0; i < OTO_HOP; i++)
        errors[i] = step * weight * seen->errors[i];
    tail->variance = tail->variance * oto_max(1 - 2 * step * gained, 0) +
                     oto_hop_dot(newest, newest) * oto_hop_dot(errors, errors) / OTO_HOP;
    vector->correlate(gradient, length, errors, OTO_HOP, newest - (length - 1));

    float powers[OTO_MAX_TAIL / OTO_TAIL_PART], mean_power = 0;
    for (int part = 0, at = 0; at < length; part++, at += OTO_TAIL_PART) {
        /* What is not subtracted stays in the errors, and must not be counted again. */
        float *taps = tail->taps + at;
        vector->add_scaled(gradient + at, taps, -step * gained * (1 - tail->shares[part]),
                           OTO_TAIL_PART);
        vector->add_scaled(taps, gradient + at, 1, OTO_TAIL_PART);
        powers[part] = vector->dot(taps, taps, OTO_TAIL_PART) / OTO_TAIL_PART;
        mean_power += powers[part] * OTO_TAIL_PART / (float)length;
    }
    for (int part = 0, at = 0; at < length; part++, at += OTO_TAIL_PART) {
        const float power = (powers[part] + mean_power) / 2 + 1e-30f;
        const float share = tail->shares[part] = oto_max(1 - CLEAR * tail->variance / power, 0);
        for (int i = at; i < at + OTO_TAIL_PART; i++)
            filter[i] = trust * share * tail->taps[i];
    }
}
