/* Decides whether there is feedback at all.
 *
 * Music is partly predictable from its own past, so with no path the filter still finds a weak
 * loop, and subtracting that would only colour the sound. Nothing is subtracted, and the phase is
 * left alone, until the loop is stronger than the sound's tonality could fake, or has rung. */
#pragma once
#include "observation.h"
#include "weighting.h"

typedef struct {
    float hop_s;
    float band;       /* the share of the spectrum where feedback can be */
    float loop_power; /* at the gain that is set, as the sound meets it */
    float explained;  /* the share of the whitened sound that the estimate predicts just now */
    float present;    /* the share of the set gain's power that is given just now */
    float tonality, loop_tonality;
    float heard_s;              /* for which something has been played */
    float clear_s;              /* for which the loop has lately stood clear of what tones fake */
    float proof_s, suspicion_s; /* for which each will still stand */
    bool tonal;

    float trust; /* the share of the estimate to subtract */
    bool wants_modulation;
} oto_evidence;

void oto_evidence_init(oto_evidence *evidence, int rate_hz);
/* Takes a hop of whitened feedback and errors, and the powers of their noise and of what was played
 * over the gain. */
void oto_evidence_listen(oto_evidence *evidence, const float *feedback, const float *errors,
                         float noise, float played);
/* The loop has rung, or its path was measured. */
void oto_evidence_prove(oto_evidence *evidence);
/* Once a hop. `steady` is the share of the sound that is steady tones. */
void oto_evidence_judge(oto_evidence *evidence, const oto_weighting *weighting, float steady,
                        bool growing);
