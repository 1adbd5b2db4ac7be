/* Tells a howl from outside sound by a brief interruption of the output, in which only a howl dies.
 * That is audible, so it is kept for sounds that little else would make. */
#pragma once
#include "jitter.h"

/* How likely a howl is, going by the rest of the loop. */
typedef enum {
    OTO_CALM, /* a canceller is at work, and a howl that it cannot end would grow to a limit */
    OTO_EXPOSED,
    OTO_LIMITED /* the output is at a limit */
} oto_risk;

typedef struct {
    float hop_s, high_treble, highest_treble;
    float power, treble;           /* of the input, as it is and pre-emphasised */
    float slow_treble, top_treble; /* the latter rises at once */
    float suspicion;               /* an interruption begins at 1 */
    float left_s;                  /* of the interruption; 0 if there is none */
    bool unmoved;                  /* the sound has gone on through it so far */
    float dead_s;                  /* for how long the sound has been gone in it */
    float coherence;               /* before the last one */
    float tested;                  /* the treble then */
    /* For how long a sound of that treble is interrupted at once, because it died, or left alone,
     * because it did not. */
    float accused_s, excused_s;
    float retry_s; /* what the latter was set to; 0 if the sound renews it */
} oto_interruption;

void oto_interruption_init(oto_interruption *test, const oto_jitter *jitter, int rate_hz);
/* Once a hop, with the time that the output takes to come back. Returns whether a howl has just
 * been proven. */
bool oto_interruption_update(oto_interruption *test, const oto_jitter *jitter, const float *input,
                             float delay_s, oto_risk risk);
