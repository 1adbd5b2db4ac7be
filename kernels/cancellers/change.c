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
    {0.006f, 7.3f, 0.3f, 70, true}, {0.05f, 7, 0.25f, 35, false}, {0.25f, 4.3f, 0.3f, 10, false}};
static const test_settings TAP[OTO_TAP_TESTS] = {{0.025f, 4.8f, 1, 10, false},
                                                 {0.375f, 3.3f, 1, 10, false}};
static const float MOST_LIKE_PATH = 0.1f, MOST_LOOP_POWER_A_TAP = 0.05f; /* in one hop */
/* In a strong loop a missed change howls, and a false alarm costs little: thresholds fall by EAGER.
 */
static const float EAGER = 0.4f, STRONG_LOOP_POWER = 30;
static const float URGENT_SHARE = 1e-4f, URGENT_LOOP_POWER_A_TAP = 1e-5f;
/* A path that is moving will go on. Once its speed is CLEAR times what the estimate's own jitter
 * gives, the estimate is carried along, and its drift grows with that speed. */
static const float VELOCITY_S = 0.025f, MOMENTUM = 0.8f, CLEAR = 1.8f, SPEED_DRIFT = 4,
                   GROWN_S = 0.6f;
enum { TAP_PERIOD = 2 };
/* Drift, in shares of the path's energy a second: at rest; while young, so that the shape of the
 * first estimate replaces the prior's; and along the way that the path has lately moved. */
static const float RESTING = 1.6e-5f, YOUNG = 2, YOUTH_S = 0.2f, TREND = 0.006f, TREND_S = 1.5f;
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
    oto_copy(change->settled, path, states);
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

/* From 0 for a weak loop to 1 for a strong one. */
static float strength(const oto_observation *seen) {
    const float loop_power = seen->path_energy * seen->gain * seen->gain;
    return loop_power / (loop_power + STRONG_LOOP_POWER);
}

static float threshold(const oto_change_test *test, const test_settings *settings,
                       const oto_observation *seen) {
    return test->chance * seen->chance * (1 - EAGER * strength(seen)) * settings->threshold *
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

static void follow_velocity(oto_change *change, const oto_observation *seen) {
    const oto_vector *vector = change->vector;
    const int states = seen->states;
    const float weight = change->hop_s / VELOCITY_S;
    oto_taps surprise;
    for (int i = 0; i < states; i++) {
        surprise[i] = seen->path[i] - change->last[i] - change->velocity[i];
        change->last[i] = seen->path[i];
    }
    vector->add_scaled(change->velocity, surprise, weight, states);
    oto_smooth(&change->jitter, vector->dot(surprise, surprise, states), weight);
    const float speed = vector->dot(change->velocity, change->velocity, states) + 1e-30f;
    const float share =
        sqrtf(strength(seen)) * oto_max(1 - CLEAR * weight / 2 * change->jitter / speed, 0);
    change->momentum = change->age_s > GROWN_S && change->jitter > 0 ? MOMENTUM * share : 0;
    if (change->momentum > 0)
        change->noise.like_path +=
            oto_min(SPEED_DRIFT * share * speed / (seen->path_energy + 1e-30f), MOST_LIKE_PATH);
}

void oto_change_listen(oto_change *change, const oto_observation *seen) {
    change->age_s = oto_min(change->age_s + change->hop_s, 100);
    change->noise.elapsed_s += change->hop_s;
    change->noise.like_path += seen->share * change->hop_s * RESTING;
    change->noise.along_trend += seen->share * change->hop_s * TREND;
    if (change->age_s < 20 * YOUTH_S)
        change->noise.like_path +=
            seen->share * change->hop_s * YOUNG * expf(-change->age_s / YOUTH_S);
    listen_for_echoes(change, seen);
    listen_by_tap(change, seen);
    follow_velocity(change, seen);
}

void oto_change_trend(oto_change *change, const float *path, int states, float *trend) {
    const float step = change->noise.elapsed_s / oto_min(TREND_S, 0.1f * change->age_s + 1e-6f);
    for (int i = 0; i < states; i++) {
        oto_smooth(&change->settled[i], path[i], step);
        trend[i] = path[i] - change->settled[i];
    }
    const float energy = change->vector->dot(path, path, states);
    const float moved = change->vector->dot(trend, trend, states) + TREND_LEAST * energy + 1e-30f;
    const float scale = sqrtf(change->noise.along_trend * (energy / moved));
    for (int i = 0; i < states; i++)
        trend[i] *= scale;
}
