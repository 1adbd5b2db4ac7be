#include "covariance.h"

/* A cold start expects this loop power in each millisecond of the path, for PRIOR_FLAT_MS and then
 * fading, with less in the low band. It is stated for the loop, so the rig's levels do not matter.
 */
static const double PRIOR_POWER = 4, PRIOR_FLAT_MS = 2.25, PRIOR_DB_PER_MS = 10;
static const double PRIOR_LEAST = 0.01;
static const double SHELF_HZ = 1500, SHELF = 0.17, DEEP_SHELF_HZ = 380, DEEP_SHELF = 0.02;
/* A changed path is mostly the old one with echoes. The rest is noise under its envelope, coloured
 * partly as the path is. */
static const float ECHO_DECAY_A_MS = 0.045f, ENVELOPE_DECAY_A_MS = 0.185f;
static const float UNLIKE = 0.28f, UNLIKE_IN_COLOUR = 0.7f;
/* Keeps the covariance positive in float32: a share of each drift, and loop power a second. */
static const float ROUNDING = 1e-5f, ROUNDING_A_SECOND = 5e-8f;
static const float SHRINK = 0.7f;
static const float LOAD_A_SAMPLE = 0.16f, LIGHT_LOAD = 0.25f, LOAD_KEPT = 0.8f;

static double high_pass(double hz, double corner_hz) {
    return 1 - 1 / (1 + pow(hz / corner_hz, 6));
}

void oto_covariance_init(oto_covariance *covariance, const oto_vector *vector, int rate_hz,
                         int states, int lead, float *matrix) {
    enum { POINTS = 256 };
    const float taps_per_ms = (float)rate_hz / 1000;
    covariance->vector = vector;
    covariance->states = states;
    covariance->taps_per_ms = taps_per_ms;
    covariance->echo_decay = powf(ECHO_DECAY_A_MS, 1 / taps_per_ms);
    covariance->matrix = matrix;
    double shelf[OTO_MAX_STATES] = {0};
    for (int point = 0; point < POINTS; point++) {
        const double place = (point + 0.5) / POINTS, hz = place * rate_hz / 2;
        const double deep = high_pass(hz, DEEP_SHELF_HZ), high = high_pass(hz, SHELF_HZ);
        const double low = DEEP_SHELF * DEEP_SHELF * (1 - deep) + SHELF * SHELF * deep;
        for (int lag = 0; lag < states; lag++)
            shelf[lag] += (low * (1 - high) + high) * cos(OTO_PI * place * lag) / POINTS;
    }
    for (int tap = 0; tap < states; tap++) {
        covariance->shelf[states + tap] = covariance->shelf[states - tap] = (float)shelf[tap];
        covariance->taper[tap] = powf(ENVELOPE_DECAY_A_MS, (float)tap / taps_per_ms);
        const double late_ms = fmax((float)(tap - lead) / taps_per_ms - PRIOR_FLAT_MS, 0);
        const double deviation = pow(10, -PRIOR_DB_PER_MS * late_ms / 20) + PRIOR_LEAST;
        covariance->prior[states - 1 - tap] =
            (float)(PRIOR_POWER / taps_per_ms * deviation * deviation);
    }
}

/* The mean square of the `width` taps around each tap. */
static void local_power(const oto_covariance *covariance, const float *path, int width,
                        float *power) {
    float squares[OTO_MAX_STATES + 2 * OTO_HOP], window[OTO_HOP];
    const int states = covariance->states;
    oto_clear(squares, states + 2 * OTO_HOP);
    for (int i = 0; i < states; i++)
        squares[OTO_HOP + i] = path[i] * path[i];
    for (int i = 0; i < width; i++)
        window[i] = 1 / (float)width;
    covariance->vector->correlate(power, states, window, width, squares + OTO_HOP - width / 2);
}

static void shape_like_path(const oto_covariance *covariance, const float *path, float share,
                            float *deviations, float *correlation) {
    const int states = covariance->states;
    float lags[OTO_MAX_STATES], envelope = 0;
    local_power(covariance, path, 7, deviations);
    for (int i = states - 1; i >= 0; i--)
        deviations[i] = envelope = oto_max(deviations[i], envelope * covariance->taper[1]);
    for (int i = 0; i < states; i++)
        deviations[i] = sqrtf(deviations[i] * share * UNLIKE);
    covariance->vector->correlate(lags, states, path, states, path);
    const float scale = (1 - UNLIKE_IN_COLOUR) / (lags[0] + 1e-30f);
    for (int lag = 0; lag < states; lag++)
        correlation[states + lag] = correlation[states - lag] =
            scale * lags[lag] * covariance->taper[lag] +
            UNLIKE_IN_COLOUR * covariance->shelf[states + lag];
}

void oto_covariance_drift(oto_covariance *covariance, const float *path, oto_change *change,
                          float gain) {
    const int states = covariance->states;
    const oto_process_noise *noise = &change->noise;
    const float echo_scale = sqrtf(noise->like_path * (1 - covariance->echo_decay));
    const float cold = noise->like_prior / (gain * gain);
    _Alignas(64) oto_taps echoed, trend, unlike, by_tap;
    float correlation[2 * OTO_MAX_STATES];
    for (int i = 0; i < states; i++) {
        echoed[i] = echo_scale * path[i];
        by_tap[i] = sqrtf(noise->by_tap[i] + cold * covariance->prior[i]);
    }
    oto_change_trend(change, path, states, trend);
    shape_like_path(covariance, path, noise->like_path, unlike, correlation);
    const oto_drift drift = {
        echoed, covariance->echo_decay, trend, {unlike, by_tap}, {correlation, covariance->shelf}};
    covariance->vector->add_drift(covariance->matrix, states, &drift);
    const float least = ROUNDING_A_SECOND * noise->elapsed_s / (gain * gain);
    for (int i = 0; i < states; i++)
        covariance->matrix[i * (states + 1)] +=
            ROUNDING *
                (unlike[i] * unlike[i] / UNLIKE + by_tap[i] * by_tap[i] + trend[i] * trend[i]) +
            least;
    change->noise = (oto_process_noise){0};
}

/* A path moves along covariance * gradient, as far as lowers the posterior's cost. */
static void step_path(const oto_covariance *covariance, const float *regressor,
                      const float *gradient, const float *direction, float hops, float *path) {
    const oto_vector *vector = covariance->vector;
    const int states = covariance->states;
    float moved[OTO_HOP];
    vector->correlate(moved, OTO_HOP, direction, states, regressor);
    const float slope = oto_max(vector->dot(gradient, direction, states), 0);
    vector->add_scaled(path, direction, slope / (slope + hops * oto_hop_dot(moved, moved) + 1e-30f),
                       states);
}

bool oto_covariance_defer(oto_covariance *covariance, const oto_taps *gradients, int microphones) {
    if (covariance->deferred || covariance->load > LIGHT_LOAD)
        return false;
    for (int m = 0; m < microphones; m++)
        oto_copy(covariance->waiting[m], gradients[m], covariance->states);
    return covariance->deferred = true;
}

/* The matrix learns from a few of the hop's samples, each standing in for its neighbours. The
 * lighter the load, the more hops it takes to change, and the fewer samples each needs to give. */
bool oto_covariance_observe(oto_covariance *covariance, const float *regressor, oto_taps *vectors,
                            float *const *paths, int microphones, int most_rank) {
    const oto_vector *vector = covariance->vector;
    const int states = covariance->states;
    const float hops = covariance->deferred ? 2 : 1;
    const int rank =
        1 + (int)oto_clamp(hops * covariance->load / LOAD_A_SAMPLE, 0, (float)most_rank - 1);
    const int spacing = OTO_HOP / rank;
    const float noise = (float)rank / (hops * OTO_HOP);
    for (int m = 0; covariance->deferred && m < microphones; m++)
        vector->add_scaled(vectors[m], covariance->waiting[m], 1, states);
    covariance->deferred = false;
    _Alignas(64) oto_taps products[OTO_MAX_PRODUCTS];
    oto_taps *samples = vectors + microphones, *gains = products + microphones;
    covariance->random = covariance->random * 1664525u + 1013904223u;
    for (int k = 0; k < rank; k++)
        oto_copy(samples[k], regressor + ((int)(covariance->random >> 28) + k * spacing) % OTO_HOP,
                 states);
    vector->sweep(covariance->matrix, states, (const oto_taps *)covariance->factors,
                  covariance->rank, (const oto_taps *)vectors, products, microphones + rank);

    float load = 0;
    for (int k = 0; k < rank; k++) {
        for (int j = 0; j < k; j++)
            vector->add_scaled(gains[k], covariance->factors[j],
                               -vector->dot(covariance->factors[j], samples[k], states), states);
        const float variance = vector->dot(gains[k], samples[k], states);
        if (!(variance > -noise / 2 && variance < 1e30f))
            return false;
        const float scale = 1 / sqrtf(variance + noise);
        for (int i = 0; i < states; i++)
            covariance->factors[k][i] = scale * gains[k][i];
        load += variance / noise / hops;
    }
    covariance->rank = rank;
    for (int m = 0; m < microphones; m++)
        step_path(covariance, regressor, vectors[m], products[m], hops, paths[m]);
    covariance->load = LOAD_KEPT * covariance->load + (1 - LOAD_KEPT) * load;
    return true;
}

void oto_covariance_lags(const oto_covariance *covariance, float *lags) {
    const int states = covariance->states;
    float sums[OTO_BAND_LAGS] = {0};
    for (int i = 0; i < states; i++) {
        const float *diagonal = covariance->matrix + i * (states + 1);
        if (i + OTO_BAND_LAGS <= states)
            for (int lag = 0; lag < OTO_BAND_LAGS; lag++)
                sums[lag] += diagonal[lag];
        else
            for (int lag = 0; lag < states - i; lag++)
                sums[lag] += diagonal[lag];
    }
    oto_copy(lags, sums, OTO_BAND_LAGS);
}

void oto_covariance_shrink(const oto_covariance *covariance, const float *path, float *shares) {
    const int states = covariance->states;
    oto_taps power;
    local_power(covariance, path, 11, power);
    for (int i = 0; i < states; i++)
        shares[i] = covariance->matrix[i * (states + 1)];
    for (int i = 0; i < states; i++)
        shares[i] = oto_clamp(1 - SHRINK * shares[i] / (power[i] + 1e-30f), 0, 1);
}
