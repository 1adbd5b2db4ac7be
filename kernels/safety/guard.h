/* Lowers the gain when the output howls, whatever the canceller does. */
#pragma once
#include "interruption.h"
#include "jitter.h"

/* What the guard sees of the loop at the end of a hop. */
typedef struct {
    const float *input; /* that hop, with OTO_HISTORY samples before it */
    int delay, loop;    /* to the start of the acoustic path: from the jitter, and from the input */
    float limited;      /* the share of the gain that the limiters leave */
    float squeeze_db;   /* how far the stages hold their gain down */
    bool limiting;      /* the output is at its ceiling, or at a stage's limit */
    bool adapting;      /* a canceller is at work on the cause, so the gain may return soon */
} oto_guard_view;

typedef struct {
    oto_jitter jitter;
    oto_interruption interruption;
    float hop_s;
    float compression; /* the share of the gain that loud sound left, before any interruption */
    float since_cut_s, since_release_s;
    float hold_s, release, backoff;
    float cut, share; /* of the gain: without an interruption, and with it */
    bool testing;     /* a howl is suspected */
    int howls;
} oto_guard;

void oto_guard_init(oto_guard *guard, const oto_vector *vector, int rate_hz);
void oto_guard_update(oto_guard *guard, const oto_guard_view *view); /* once a hop */
