#include "belief.h"

/* A cold start expects this loop power in each millisecond of the path, for PRIOR_FLAT_MS and then
 * fading, with less in the low band. It is stated for the loop, so the rig's levels do not matter.
 */
static const double PRIOR_POWER = 4, PRIOR_FLAT_MS = 2.25, PRIOR_DB_PER_MS = 12.3;
static const double PRIOR_LEAST = 0.01;
static const double SHELF_HZ = 1500, SHELF = 0.2, DEEP_SHELF_HZ = 380, DEEP_SHELF = 0.02;

/* Drift, in shares of the path's energy a second: at rest; while young, so that the shape of the
 * first estimate replaces the prior's; and along the way that the path has lately moved. */
static const float RESTING = 1.6e-5f, YOUNG = 2, YOUTH_S = 0.2f, TREND = 0.01f, TREND_S = 1.5f;
static const float TREND_LEAST = 0.01f; /* a smaller move is mostly noise */
/* A changed path is mostly the old one with echoes. The rest is noise under its envelope, coloured
 * partly as the path is. */
static const float ECHO_DECAY_A_MS = 0.034f, ENVELOPE_DECAY_A_MS = 0.185f;
static const float UNLIKE = 0.2f, UNLIKE_IN_COLOUR = 0.5f;
/* Keeps the covariance positive in float32: a share of each drift, and loop power a second. */
static const float ROUNDING = 1e-5f, ROUNDING_A_SECOND = 5e-8f;
static const float SHRINK = 0.7f;

static double high_pass(double hz, double corner_hz) {
    return 1 - 1 / (1 + pow(hz / corner_hz, 6));
}

void oto_belief_init(oto_belief *belief, const oto_vector *vector, int rate_hz, int states,
                     int lead, float *covariance) {
    enum { POINTS = 256 };
    belief->vector = vector;
    belief->states = states;
    belief->hop_s = (float)OTO_HOP / (float)rate_hz;
    belief->taps_per_ms = (float)rate_hz / 1000;
    belief->covariance = covariance;
    double shelf[OTO_MAX_STATES] = {0};
    for (int point = 0; point < POINTS; point++) {
        const double place = (point + 0.5) / POINTS, hz = place * rate_hz / 2;
        const double deep = high_pass(hz, DEEP_SHELF_HZ), high = high_pass(hz, SHELF_HZ);
        const double low = DEEP_SHELF * DEEP_SHELF * (1 - deep) + SHELF * SHELF * deep;
        for (int lag = 0; lag < states; lag++)
            shelf[lag] += (low * (1 - high) + high) * cos(OTO_PI * place * lag) / POINTS;
    }
    for (int tap = 0; tap < states; tap++) {
        belief->shelf[states + tap] = belief->shelf[states - tap] = (float)shelf[tap];
        belief->taper[tap] = powf(ENVELOPE_DECAY_A_MS, (float)tap / belief->taps_per_ms);
        const double late_ms = fmax((float)(tap - lead) / belief->taps_per_ms - PRIOR_FLAT_MS, 0);
        const double deviation = pow(10, -PRIOR_DB_PER_MS * late_ms / 20) + PRIOR_LEAST;
        belief->prior[states - 1 - tap] =
            (float)(PRIOR_POWER / belief->taps_per_ms * deviation * deviation);
    }
}

void oto_belief_doubt(const oto_belief *belief, oto_change *change, float gain, float share) {
    belief->vector->add_scaled(change->by_tap, belief->prior, share / (gain * gain),
                               belief->states);
    change->urgent = true;
}

/* The mean square of the `width` taps around each tap. */
static void local_power(const oto_belief *belief, int width, float *power) {
    float squares[OTO_MAX_STATES + 2 * OTO_HOP], window[OTO_HOP];
    const int states = belief->states;
    oto_clear(squares, states + 2 * OTO_HOP);
    for (int i = 0; i < states; i++)
        squares[OTO_HOP + i] = belief->mean[i] * belief->mean[i];
    for (int i = 0; i < width; i++)
        window[i] = 1 / (float)width;
    belief->vector->correlate(power, states, window, width, squares + OTO_HOP - width / 2);
}

static void shape_like_path(const oto_belief *belief, float share, float *deviations,
                            float *correlation) {
    const int states = belief->states;
    float lags[OTO_MAX_STATES], envelope = 0;
    local_power(belief, 7, deviations);
    for (int i = states - 1; i >= 0; i--)
        deviations[i] = envelope = oto_max(deviations[i], envelope * belief->taper[1]);
    for (int i = 0; i < states; i++)
        deviations[i] = sqrtf(deviations[i] * share * UNLIKE);
    belief->vector->correlate(lags, states, belief->mean, states, belief->mean);
    const float scale = (1 - UNLIKE_IN_COLOUR) / (lags[0] + 1e-30f);
    for (int lag = 0; lag < states; lag++)
        correlation[states + lag] = correlation[states - lag] =
            scale * lags[lag] * belief->taper[lag] + UNLIKE_IN_COLOUR * belief->shelf[states + lag];
}

static void follow_trend(oto_belief *belief, float elapsed_s, float *trend) {
    const oto_vector *vector = belief->vector;
    const int states = belief->states;
    const float step = oto_min(elapsed_s / oto_min(TREND_S, 0.1f * belief->age_s), 1);
    for (int i = 0; i < states; i++) {
        belief->settled[i] += step * (belief->mean[i] - belief->settled[i]);
        trend[i] = belief->mean[i] - belief->settled[i];
    }
    const float energy = vector->dot(belief->mean, belief->mean, states);
    const float moved = vector->dot(trend, trend, states) + TREND_LEAST * energy + 1e-30f;
    const float scale = sqrtf(TREND * elapsed_s * (energy / moved));
    for (int i = 0; i < states; i++)
        trend[i] *= scale;
}

void oto_belief_drift(oto_belief *belief, oto_change *change, float gain, bool spare_time) {
    belief->age_s = oto_min(belief->age_s + belief->hop_s, 100);
    belief->undrifted_s += belief->hop_s;
    if (!change->urgent && !spare_time)
        return;
    const int states = belief->states;
    const float elapsed_s = belief->undrifted_s;
    const float share =
        change->like_path + elapsed_s * (RESTING + YOUNG * expf(-belief->age_s / YOUTH_S));
    const float echo_decay = powf(ECHO_DECAY_A_MS, 1 / belief->taps_per_ms);
    const float echo_scale = sqrtf(share * (1 - echo_decay));
    float echoed[OTO_MAX_STATES], trend[OTO_MAX_STATES], unlike[OTO_MAX_STATES];
    float by_tap[OTO_MAX_STATES], correlation[2 * OTO_MAX_STATES];
    for (int i = 0; i < states; i++) {
        echoed[i] = echo_scale * belief->mean[i];
        by_tap[i] = sqrtf(change->by_tap[i]);
    }
    shape_like_path(belief, share, unlike, correlation);
    follow_trend(belief, elapsed_s, trend);
    const oto_drift drift = {
        echoed, echo_decay, trend, {unlike, by_tap}, {correlation, belief->shelf}};
    belief->vector->add_drift(belief->covariance, states, &drift);
    for (int i = 0; i < states; i++)
        belief->covariance[i * (states + 1)] +=
            ROUNDING * (unlike[i] * unlike[i] / UNLIKE + change->by_tap[i]) +
            ROUNDING_A_SECOND * elapsed_s / (gain * gain);

    oto_clear(change->by_tap, states);
    change->like_path = belief->undrifted_s = 0;
    change->urgent = false;
}

void oto_belief_lags(const oto_belief *belief, float *path_lags, float *doubt_lags) {
    enum { LAST = OTO_BAND_LAGS - 1 };
    const int states = belief->states;
    belief->vector->correlate(path_lags, OTO_BAND_LAGS, belief->mean, states, belief->mean);
    float sums[OTO_BAND_LAGS] = {0}; /* along the diagonals, the farthest first */
    for (int i = 0; i < states; i++) {
        const float *diagonal = belief->covariance + i * (states + 1);
        if (i >= LAST)
            for (int j = 0; j <= LAST; j++)
                sums[j] += diagonal[j - LAST];
        else
            for (int j = LAST - i; j <= LAST; j++)
                sums[j] += diagonal[j - LAST];
    }
    for (int lag = 0; lag <= LAST; lag++)
        doubt_lags[lag] = sums[LAST - lag];
}

void oto_belief_shrink(const oto_belief *belief, float trust, float *filter) {
    const int states = belief->states;
    float power[OTO_MAX_STATES], variances[OTO_MAX_STATES];
    local_power(belief, 11, power);
    for (int i = 0; i < states; i++)
        variances[i] = belief->covariance[i * (states + 1)];
    for (int i = 0; i < states; i++)
        filter[i] = trust * belief->mean[i] *
                    oto_clamp(1 - SHRINK * variances[i] / (power[i] + 1e-30f), 0, 1);
}
