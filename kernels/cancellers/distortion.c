#include "distortion.h"

/* The curve's parts bend at levels a fixed ratio apart, up to beyond full scale. */
static const float LOWEST_ODD = 0.025f, ODD_RATIO = 2, LOWEST_EVEN = 0.15f, EVEN_RATIO = 4;
/* Prior variances. A bend below LIKELY_KNEE is less likely. */
static const float ODD_PRIOR = 0.1f, LIKELY_KNEE = 0.2f, EVEN_PRIOR = 0.003f;
static const float BEFORE_PRIOR = 0.1f, AFTER_PRIOR = 0.01f;
static const float DRIFT = 0.003f;              /* of the prior, a second */
static const float POLE = 0.3f, LAGGING = 0.7f; /* of each section; the first one's first weight */
static const double WHITENER_S = 0.012;
static const float WHITENER_FLOOR = 1e-5f, NOISE_MEMORY_S = 0.002f;
static const float NOISE_MARGIN = 2; /* the path's own error is noise too, and not white */
/* It learns from about LOUD_SHARE of the hops, and from every new peak. */
static const float LOUD_SHARE = 0.08f, LOUD_S = 0.2f, LEAST_LOUD = 0.3f, PEAK_S = 0.004f;
/* The model is used only once it has explained so much, in units of the noise's power. Until then
 * it learns on the side, and a linear receiver loses nothing. */
static const float CONVINCING = 60, MOST_EVIDENCE = 300, MOST_A_HOP = 10, DOUBT_A_HOP = 0.3f;
enum { WEIGHTS = OTO_RECEIVER_WEIGHTS, WHITENER_TAPS = OTO_HOP };

/* Each section is the step from one low-pass to the next in a chain, so none changes the bass. */
static void design_sections(oto_receiver *receiver) {
    const int spacing = receiver->spacing, length = spacing * OTO_HOP;
    float chain[OTO_HOP] = {1};
    for (int section = 0; section < OTO_AFTER - OTO_BEFORE; section++) {
        float low_passed = 0;
        for (int i = 0; i < OTO_HOP; i++) {
            const float before = low_passed;
            low_passed = POLE * low_passed + (1 - POLE) * chain[i];
            const float next = section == 0 ? low_passed : before;
            receiver->sections[section][length - 1 - spacing * i] = next - chain[i];
            chain[i] = next;
        }
    }
}

static void forget(oto_distortion *distortion) {
    oto_receiver *receiver = &distortion->receiver;
    oto_clear(receiver->weights, WEIGHTS);
    memset(receiver->covariance, 0, sizeof receiver->covariance);
    for (int k = 0; k < WEIGHTS; k++)
        receiver->covariance[k][k] = distortion->prior[k];
    receiver->weights[OTO_BEFORE] = LAGGING;
    receiver->share = distortion->evidence = 0;
}

void oto_distortion_init(oto_distortion *distortion, const oto_vector *vector, int rate_hz,
                         int states) {
    oto_receiver *receiver = &distortion->receiver;
    distortion->vector = vector;
    distortion->states = states;
    distortion->hop_s = (float)OTO_HOP / (float)rate_hz;
    oto_lpc_init(&distortion->lpc, WHITENER_S * rate_hz, 2.5, WHITENER_FLOOR);
    receiver->spacing = oto_min_int(oto_max_int(rate_hz / 16000, 1), OTO_MAX_SPACING);
    receiver->newest = states + OTO_HOP;
    design_sections(receiver);
    for (int k = OTO_ODD; k < OTO_EVEN; k++) {
        const float knee = receiver->knees[k] = LOWEST_ODD * powf(ODD_RATIO, (float)k);
        distortion->prior[k] = ODD_PRIOR * knee * knee / (knee * knee + LIKELY_KNEE * LIKELY_KNEE);
    }
    for (int k = OTO_EVEN; k < OTO_BEFORE; k++) {
        receiver->knees[k] = LOWEST_EVEN * powf(EVEN_RATIO, (float)(k - OTO_EVEN));
        distortion->prior[k] = EVEN_PRIOR;
    }
    for (int k = OTO_BEFORE; k < WEIGHTS; k++)
        distortion->prior[k] = k < OTO_AFTER ? BEFORE_PRIOR : AFTER_PRIOR;
    forget(distortion);
}

void oto_distortion_predict(oto_distortion *distortion, const float *drive, float *played) {
    oto_receiver *receiver = &distortion->receiver;
    const int past = distortion->states + OTO_HOP;
    receiver->newest += OTO_HOP;
    if (receiver->newest == OTO_JACOBIAN_MEMORY) {
        for (int k = 0; k < WEIGHTS; k++)
            oto_copy(receiver->jacobian[k], receiver->jacobian[k] + receiver->newest - past, past);
        receiver->newest = past;
    }
    distortion->vector->distort(receiver, drive, played);
    distortion->peak *= 1 - distortion->hop_s / PEAK_S;
    for (int i = 0; i < OTO_HOP; i++)
        distortion->peak = oto_max(fabsf(drive[i]), distortion->peak);
}

/* Follows a quantile of the drive's envelope. */
static bool is_loud(oto_distortion *distortion) {
    const bool loud = distortion->peak > distortion->loud;
    distortion->loud *= 1 + ((float)loud - LOUD_SHARE) * distortion->hop_s / LOUD_S;
    distortion->loud =
        oto_max(oto_max(distortion->loud, LEAST_LOUD * distortion->peak), LOWEST_ODD / 4);
    return loud;
}

bool oto_distortion_learn(oto_distortion *distortion, const float *cancelled, const float *path) {
    const oto_vector *vector = distortion->vector;
    oto_receiver *receiver = &distortion->receiver;
    const int states = distortion->states, length = states + OTO_HOP;
    distortion->unlearned_s = oto_min(distortion->unlearned_s + distortion->hop_s, 1);
    if (!is_loud(distortion) || vector->dot(path, path, states) == 0)
        return false;
    for (int k = 0; k < WEIGHTS; k++)
        receiver->covariance[k][k] += DRIFT * distortion->unlearned_s * distortion->prior[k];
    distortion->unlearned_s = 0;

    float whitener[WHITENER_TAPS], reversed[WHITENER_TAPS], errors[OTO_HOP];
    oto_lpc_fit(&distortion->lpc, vector, cancelled + OTO_HOP, WHITENER_TAPS - 1, whitener);
    vector->correlate(errors, OTO_HOP, whitener, WHITENER_TAPS, cancelled - (WHITENER_TAPS - 1));
    const float power = oto_hop_dot(errors, errors) / OTO_HOP;
    distortion->noise_power +=
        distortion->hop_s / NOISE_MEMORY_S * (power - distortion->noise_power);

    float padded[OTO_MAX_STATES + 2 * OTO_HOP], whitened_path[OTO_MAX_STATES + OTO_HOP];
    oto_clear(padded, length + OTO_HOP);
    oto_copy(padded + OTO_HOP, path, states);
    for (int i = 0; i < WHITENER_TAPS; i++)
        reversed[i] = whitener[WHITENER_TAPS - 1 - i];
    vector->correlate(whitened_path, length, reversed, WHITENER_TAPS, padded);
    const float noise = NOISE_MARGIN * oto_max(power, distortion->noise_power) + 1e-24f;
    const float evidence = vector->learn_receiver(receiver, whitened_path, length, errors, noise);
    if (isnan(evidence)) {
        forget(distortion);
        return true;
    }
    distortion->evidence =
        oto_clamp(distortion->evidence + oto_clamp(evidence, -MOST_A_HOP, MOST_A_HOP) - DOUBT_A_HOP,
                  0, MOST_EVIDENCE);
    receiver->share = oto_clamp(2 * distortion->evidence / CONVINCING - 1, 0, 1);
    return true;
}
