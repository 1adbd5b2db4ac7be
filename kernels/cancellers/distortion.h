/* The receiver's distortion, learned while running.
 *
 * The drive passes a short filter, whose result stands for the diaphragm's travel; then a smooth
 * curve; then another short filter. The outcome is added to the drive ahead of the feedback path,
 * so it outlasts any change of path. An extended Kalman filter learns all three from loud sound. */
#pragma once
#include "lpc.h"

/* Where each kind of weight begins: of the curve's odd and even parts, and of the two filters. */
enum { OTO_ODD = 0, OTO_EVEN = 7, OTO_BEFORE = 9, OTO_AFTER = 14, OTO_RECEIVER_WEIGHTS = OTO_HOP };
enum {
    OTO_MAX_SPACING = 8,
    OTO_JACOBIAN_MEMORY = 2 * (OTO_MAX_STATES + 2 * OTO_HOP) /* with room to slide */
};

typedef struct oto_receiver {
    _Alignas(64) float weights[OTO_RECEIVER_WEIGHTS];
    float knees[OTO_RECEIVER_WEIGHTS]; /* the travel at which each part of the curve bends */
    float covariance[OTO_RECEIVER_WEIGHTS][OTO_RECEIVER_WEIGHTS];
    float sections[OTO_AFTER - OTO_BEFORE][OTO_MAX_SPACING * OTO_HOP]; /* of the first filter */
    float bent[2 * OTO_HOP];                                           /* the curve's output */
    float jacobian[OTO_RECEIVER_WEIGHTS]
                  [OTO_JACOBIAN_MEMORY]; /* the outcome's slope in each weight */
    float share;                         /* of the outcome that is added to the drive */
    int newest;                          /* where its latest hop begins */
    int spacing;                         /* samples that stand for one at 16 kHz */
} oto_receiver;

typedef struct {
    oto_receiver receiver;
    const oto_vector *vector;
    int states;
    float hop_s, unlearned_s;
    float peak, loud; /* the drive's envelope, and the level from which it is worth learning */
    float noise_power, evidence;
    float prior[OTO_RECEIVER_WEIGHTS];
    oto_lpc lpc;
} oto_distortion;

/* The path has `states` taps. */
void oto_distortion_init(oto_distortion *distortion, const oto_vector *vector, int rate_hz,
                         int states);
/* Takes a hop of the drive, with its past before it, and writes what the receiver makes of it. */
void oto_distortion_predict(oto_distortion *distortion, const float *drive, float *played);
/* Takes that hop after `path` was subtracted, with its past before it. Returns whether the hop was
 * loud enough to learn from. */
bool oto_distortion_learn(oto_distortion *distortion, const float *cancelled, const float *path);
