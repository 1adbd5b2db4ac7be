#include "change.h"

typedef struct {
    float memory_s;
    float threshold; /* over chance */
    float tonal;     /* how tonality raises the threshold */
    float response;
    bool levelled; /* hops count alike, so that one drowned in new feedback still does */
} test_settings;

/* A telephone that arrives, a hand that moves, and a slow creep. */
static const test_settings ECHO[OTO_ECHO_TESTS] = {
    {0.006f, 6.5f, 0.3f, 60, true}, {0.05f, 5, 0.3f, 20, false}, {0.25f, 4, 0.3f, 10, false}};
static const test_settings TAP[OTO_TAP_TESTS] = {{0.025f, 4.5f, 1, 10, false},
                                                 {0.375f, 3, 1, 10, false}};
static const test_settings ALONG[OTO_TREND_TESTS] = {{0.006f, 12, 0.3f, 0, false},
                                                     {0.05f, 10, 0.3f, 0, false}};
static const float MOST_LIKE_PATH = 0.1f, MOST_LOOP_POWER_A_TAP = 0.05f; /* in one hop */
static const float URGENT_SHARE = 1e-4f, URGENT_LOOP_POWER_A_TAP = 1e-5f;
static const int TAP_PERIOD = 2;
/* Drift, in shares of the path's energy a second: at rest; while young, so that the shape of the
 * first estimate replaces the prior's; and along the way that the path has lately moved. */
static const float RESTING = 1.6e-5f, YOUNG = 2, YOUTH_S = 0.2f, TREND = 0.01f, TREND_S = 1.5f;
static const float TREND_LEAST = 0.01f; /* a smaller move is mostly noise */
static const float SAVED_DOUBT = 1e-3f; /* of a cold start's */
enum { EARLIEST_ECHO = 2 }; /* taps ahead of the path: the rest of a hop comes after it */

void oto_change_init(oto_change *change, const oto_vector *vector, int rate_hz, const float *path,
                     int states, bool saved) {
    change->vector = vector;
    change->hop_s = (float)OTO_HOP / (float)rate_hz;
    change->age_s = saved ? 1 : 0;
    change->noise = (oto_process_noise){.like_prior = saved ? SAVED_DOUBT : 1, .urgent = true};
    oto_copy(change->last, path, states);
    float sum = 0;
    for (int i = 0; i < OTO_HOP; i++)
        sum += change->echo_weights[i] = powf(0.9f, fabsf((float)(i - EARLIEST_ECHO)));
    for (int i = 0; i < OTO_HOP; i++) {
        change->echo_weights[i] /= sum;
        change->tap_window[i] = change->tap_window[2 * OTO_HOP - 1 - i] =
            (float)(2 * i + 1) / (2 * OTO_HOP * OTO_HOP);
    }
}

static void accumulate(const oto_change *change, oto_change_test *test,
                       const test_settings *settings, const float *products, int count,
                       float information) {
    const float kept = 1 - change->hop_s / settings->memory_s;
    const float weight = settings->levelled ? 1 / sqrtf(information + 1e-3f) : 1;
    for (int i = 0; i < count; i++)
        test->sums[i] = kept * test->sums[i] + weight * products[i];
    test->chance = kept * kept * test->chance + weight * weight * information;
    test->slope = kept * test->slope + weight * information;
}

static float threshold(const oto_change_test *test, const test_settings *settings,
                       const oto_observation *seen) {
    return test->chance * seen->chance * settings->threshold *
           (1 + settings->tonal * seen->tonality);
}

/* The square of the change that a sum's `energy` shows. */
static float size(const oto_change_test *test, const test_settings *settings, float energy,
                  const oto_observation *seen) {
    return oto_max(energy - threshold(test, settings, seen), 0) /
           (test->slope * test->slope + 1e-20f);
}

static float response_a_hop(const oto_change *change, const test_settings *settings) {
    return settings->response * change->hop_s / settings->memory_s;
}

static void listen_for_echoes(oto_change *change, const oto_observation *seen) {
    float products[OTO_HOP], squares[OTO_HOP], found = 0;
    change->vector->correlate(products, OTO_HOP, seen->gradient, seen->states,
                              seen->path - EARLIEST_ECHO);
    const float information = oto_hop_dot(seen->feedback, seen->feedback);
    for (int t = 0; t < OTO_ECHO_TESTS; t++) {
        oto_change_test *test = &change->echo_tests[t];
        accumulate(change, test, &ECHO[t], products, OTO_HOP, information);
        for (int i = 0; i < OTO_HOP; i++)
            squares[i] = test->sums[i] * test->sums[i];
        const float share = size(test, &ECHO[t], oto_hop_dot(squares, change->echo_weights), seen);
        found += response_a_hop(change, &ECHO[t]) * share;
        if (t == 0)
            change->jump = share;
    }
    change->noise.like_path += oto_min(found, MOST_LIKE_PATH);
    change->noise.urgent |= change->noise.like_path > URGENT_SHARE;
}

static void listen_by_tap(oto_change *change, const oto_observation *seen) {
    const int states = seen->states;
    for (int t = 0; t < OTO_TAP_TESTS; t++)
        accumulate(change, &change->tap_tests[t], &TAP[t], seen->gradient, states,
                   OTO_HOP * seen->regressor_power);
    if (seen->hop % TAP_PERIOD)
        return;
    const int t = seen->hop / TAP_PERIOD % OTO_TAP_TESTS; /* they are read in turn */
    const oto_change_test *test = &change->tap_tests[t];
    float squares[OTO_MAX_STATES + 2 * OTO_HOP], local[OTO_MAX_STATES];
    oto_clear(squares, OTO_HOP);
    oto_clear(squares + OTO_HOP + states, OTO_HOP);
    for (int i = 0; i < states; i++)
        squares[OTO_HOP + i] = test->sums[i] * test->sums[i];
    change->vector->correlate(local, states, change->tap_window, 2 * OTO_HOP, squares);
    const float least = threshold(test, &TAP[t], seen), hops = TAP_PERIOD * OTO_TAP_TESTS;
    const float scale = response_a_hop(change, &TAP[t]) / (test->slope * test->slope + 1e-20f);
    const float loop_power = 1 / (seen->gain * seen->gain);
    int urgent = 0;
    for (int i = 0; i < states; i++) {
        change->noise.by_tap[i] +=
            hops * oto_clamp(scale * (local[i] - least), 0, MOST_LOOP_POWER_A_TAP * loop_power);
        urgent |= change->noise.by_tap[i] > URGENT_LOOP_POWER_A_TAP * loop_power;
    }
    change->noise.urgent |= urgent != 0;
}

static void follow_trend(oto_change *change, const oto_observation *seen) {
    const oto_vector *vector = change->vector;
    const int states = seen->states;
    const float kept = oto_max(1 - change->hop_s / oto_min(TREND_S, 0.1f * change->age_s), 0);
    for (int i = 0; i < states; i++) {
        change->trend[i] = kept * (change->trend[i] + (seen->path[i] - change->last[i]));
        change->last[i] = seen->path[i];
    }
    const float energy = vector->dot(change->trend, change->trend, states);
    const float moved = energy + TREND_LEAST * seen->path_energy + 1e-30f;
    change->noise.along_trend += seen->share * TREND * change->hop_s * seen->path_energy / moved;

    const float product = vector->dot(change->trend, seen->gradient, states) / sqrtf(moved);
    float found = 0;
    for (int t = 0; t < OTO_TREND_TESTS; t++) {
        oto_change_test *test = &change->trend_tests[t];
        accumulate(change, test, &ALONG[t], &product, 1, OTO_HOP * seen->regressor_power);
        found += response_a_hop(change, &ALONG[t]) *
                 size(test, &ALONG[t], test->sums[0] * test->sums[0], seen);
    }
    found = oto_min(found, MOST_LIKE_PATH * seen->path_energy);
    change->noise.along_trend += found / moved;
    change->noise.urgent |= found > URGENT_SHARE * seen->path_energy;
}

void oto_change_listen(oto_change *change, const oto_observation *seen) {
    change->age_s = oto_min(change->age_s + change->hop_s, 100);
    change->noise.elapsed_s += change->hop_s;
    listen_for_echoes(change, seen);
    listen_by_tap(change, seen);
    follow_trend(change, seen);
    change->noise.like_path += seen->share * change->hop_s * RESTING;
    if (change->age_s < 20 * YOUTH_S)
        change->noise.like_path += change->hop_s * YOUNG * expf(-change->age_s / YOUTH_S);
}
