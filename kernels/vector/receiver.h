/* The inner loops of cancellers/distortion.c. */
#include "../cancellers/distortion.h"

/* With r = 1 / (1 + (travel / knee)²), an odd part is travel (r − 1) and an even one knee (1 − r).
 * Neither touches quiet sound, and neither grows faster than the travel does. */
ROUTINE void distort(oto_receiver *restrict receiver, const float *restrict drive,
                     float *restrict played) {
    const int spacing = receiver->spacing, length = spacing * OTO_HOP;
    _Alignas(64) float slopes[OTO_RECEIVER_WEIGHTS][OTO_HOP];
    _Alignas(64) float travel[OTO_HOP], bent[OTO_HOP] = {0}, steepness[OTO_HOP] = {0};
    oto_copy(travel, drive, OTO_HOP);
    for (int k = OTO_BEFORE; k < OTO_AFTER; k++) {
        correlate_hop(slopes[k], receiver->sections[k - OTO_BEFORE], length, drive - (length - 1));
        add_scaled(travel, slopes[k], receiver->weights[k], OTO_HOP);
    }
    for (int k = OTO_ODD; k < OTO_BEFORE; k++) {
        const float knee = receiver->knees[k], weight = receiver->weights[k];
        _Alignas(64) float r[OTO_HOP], steps[OTO_HOP];
        for (int i = 0; i < OTO_HOP; i++)
            r[i] = knee * knee / (knee * knee + travel[i] * travel[i]);
        if (k < OTO_EVEN)
            for (int i = 0; i < OTO_HOP; i++) {
                slopes[k][i] = travel[i] * (r[i] - 1);
                steps[i] = (2 * r[i] + 1) * (r[i] - 1);
            }
        else
            for (int i = 0; i < OTO_HOP; i++) {
                slopes[k][i] = knee * (1 - r[i]);
                steps[i] = 2 / knee * travel[i] * r[i] * r[i];
            }
        add_scaled(bent, slopes[k], weight, OTO_HOP);
        add_scaled(steepness, steps, weight, OTO_HOP);
    }
    for (int k = OTO_BEFORE; k < OTO_AFTER; k++)
        for (int i = 0; i < OTO_HOP; i++)
            slopes[k][i] *= steepness[i];

    float *past = oto_make_room(receiver->bent, 2 * OTO_HOP);
    oto_copy(past, bent, OTO_HOP);
    for (int k = OTO_AFTER; k < OTO_RECEIVER_WEIGHTS; k++, past -= spacing) {
        for (int i = 0; i < OTO_HOP; i++)
            slopes[k][i] = past[i - spacing] - past[i];
        add_scaled(bent, slopes[k], receiver->weights[k], OTO_HOP);
    }
    for (int i = 0; i < OTO_HOP; i++)
        played[i] = drive[i] + receiver->share * bent[i];
    for (int k = 0; k < OTO_RECEIVER_WEIGHTS; k++)
        oto_copy(receiver->jacobian[k] + receiver->newest, slopes[k], OTO_HOP);
}

ROUTINE float learn_receiver(oto_receiver *restrict receiver, const float *restrict path,
                             int length, float *restrict errors, float noise) {
    enum { K = OTO_RECEIVER_WEIGHTS };
    _Alignas(64) float heard[K][OTO_HOP], rows[OTO_HOP][K], moved[K] = {0},
                                                            predicted[OTO_HOP] = {0};
    float most = 0; /* of the variance that any one weight brings */
    for (int k = 0; k < K; k++) {
        correlate_hop(heard[k], path, length,
                      receiver->jacobian[k] + receiver->newest - length + 1);
        most = oto_max(receiver->covariance[k][k] * dot(heard[k], heard[k], OTO_HOP), most);
        if (k < OTO_BEFORE || k >= OTO_AFTER)
            add_scaled(predicted, heard[k], receiver->weights[k], OTO_HOP);
    }
    add_scaled(errors, predicted, receiver->share - 1, OTO_HOP);
    const float explained =
        dot(predicted, predicted, OTO_HOP) + 2 * dot(predicted, errors, OTO_HOP);
    const float evidence = explained / (noise + dot(errors, errors, OTO_HOP) / OTO_HOP);
    noise += 1e-5f * most; /* or float32 could not hold the step */
    for (int i = 0; i < OTO_HOP; i++)
        for (int k = 0; k < K; k++)
            rows[i][k] = heard[k][i];
    for (int i = 0; i < OTO_HOP; i++) {
        _Alignas(64) float halves[2][K] = {{0}}, gain[K];
        for (int k = 0; k < K; k++)
            add_scaled(halves[k % 2], receiver->covariance[k], rows[i][k], K);
        add_scaled(halves[0], halves[1], 1, K);
        const float variance = noise + dot(halves[0], rows[i], K);
        if (!(variance > noise / 2 && variance < 1e30f))
            return NAN;
        const float scale = 1 / sqrtf(variance);
        for (int v = 0; v < K; v += LANES)
            vec_store(gain + v, vec_mul(vec_splat(scale), vec_load(halves[0] + v)));
        add_scaled(moved, gain, scale * (errors[i] - dot(rows[i], moved, K)), K);
        for (int k = 0; k < K; k++)
            add_scaled(receiver->covariance[k], gain, -gain[k], K);
    }
    add_scaled(receiver->weights, moved, 1, K);
    return dot(receiver->weights, receiver->weights, K) < 1e3f ? evidence : NAN;
}
