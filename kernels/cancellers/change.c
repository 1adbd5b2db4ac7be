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
static const float MOST_LIKE_PATH = 0.1f, MOST_LOOP_POWER_A_TAP = 0.05f; /* in one hop */
enum { EARLIEST_ECHO = 2 }; /* taps ahead of the path: the rest of a hop comes after it */

void oto_change_init(oto_change *change, const oto_vector *vector, int rate_hz) {
    change->vector = vector;
    change->hop_s = (float)OTO_HOP / (float)rate_hz;
    float sum = 0;
    for (int i = 0; i < OTO_HOP; i++)
        sum += change->echo_weights[i] = powf(0.9f, fabsf((float)(i - EARLIEST_ECHO)));
    for (int i = 0; i < OTO_HOP; i++) {
        change->echo_weights[i] /= sum;
        change->tap_window[i] = change->tap_window[2 * OTO_HOP - 1 - i] =
            (float)(2 * i + 1) / (2 * OTO_HOP * OTO_HOP);
    }
}

/* Returns the share of its sums that the test forgets in a hop. */
static float accumulate(const oto_change *change, oto_change_test *test,
                        const test_settings *settings, const float *products, int count,
                        float information, float *squares) {
    const float leak = change->hop_s / settings->memory_s, kept = 1 - leak;
    const float weight = settings->levelled ? 1 / sqrtf(information + 1e-3f) : 1;
    for (int i = 0; i < count; i++) {
        test->sums[i] = kept * test->sums[i] + weight * products[i];
        squares[i] = test->sums[i] * test->sums[i];
    }
    test->chance = kept * kept * test->chance + weight * weight * information;
    test->slope = kept * test->slope + weight * information;
    return leak;
}

static float threshold(const oto_change_test *test, const test_settings *settings, float tonality) {
    return test->chance * settings->threshold * (1 + settings->tonal * tonality);
}

static void listen_for_echoes(oto_change *change, const oto_observation *seen) {
    float padded[OTO_MAX_STATES + OTO_HOP], products[OTO_HOP], squares[OTO_HOP], found = 0;
    oto_clear(padded, seen->states + OTO_HOP);
    oto_copy(padded + EARLIEST_ECHO, seen->path, seen->states);
    change->vector->correlate(products, OTO_HOP, seen->gradient, seen->states, padded);
    const float information = oto_hop_dot(seen->feedback, seen->feedback);
    for (int t = 0; t < OTO_ECHO_TESTS; t++) {
        oto_change_test *test = &change->echo_tests[t];
        float leak = accumulate(change, test, &ECHO[t], products, OTO_HOP, information, squares);
        float excess =
            oto_hop_dot(squares, change->echo_weights) - threshold(test, &ECHO[t], seen->tonality);
        float size = oto_max(excess, 0) / (test->slope * test->slope + 1e-20f);
        found += ECHO[t].response * leak * size;
        if (t == 0)
            change->jump = size;
    }
    change->like_path += oto_min(found, MOST_LIKE_PATH);
    change->urgent |= change->like_path > 1e-4f;
}

static void listen_by_tap(oto_change *change, const oto_observation *seen) {
    const int states = seen->states;
    const float information = OTO_HOP * seen->regressor_power;
    const float loop_power = 1 / (seen->gain * seen->gain);
    float squares[OTO_MAX_STATES + 2 * OTO_HOP], local[OTO_MAX_STATES];
    oto_clear(squares, states + 2 * OTO_HOP);
    int urgent = 0;
    for (int t = 0; t < OTO_TAP_TESTS; t++) {
        oto_change_test *test = &change->tap_tests[t];
        float leak = accumulate(change, test, &TAP[t], seen->gradient, states, information,
                                squares + OTO_HOP);
        change->vector->correlate(local, states, change->tap_window, 2 * OTO_HOP, squares);
        const float least = threshold(test, &TAP[t], seen->tonality);
        const float scale = TAP[t].response * leak / (test->slope * test->slope + 1e-20f);
        for (int i = 0; i < states; i++) {
            change->by_tap[i] +=
                oto_clamp(scale * (local[i] - least), 0, MOST_LOOP_POWER_A_TAP * loop_power);
            urgent |= change->by_tap[i] > 1e-5f * loop_power;
        }
    }
    change->urgent |= urgent != 0;
}

void oto_change_listen(oto_change *change, const oto_observation *seen) {
    listen_for_echoes(change, seen);
    listen_by_tap(change, seen);
}
