/* The flat gain and the stages, on all channels of both ears. */
#pragma once
#include "dsp/ramp.h"

/* What the rest of an ear needs to know of the chain. */
typedef struct {
    float volume, stage_gain; /* the flat gain, and the most that the stages add to it */
    float squeeze_db;         /* how far the stages hold their gain down */
    bool limiting;
    int latency;
} oto_chain_view;

/* Only between hops. */
void oto_chain_apply(oto_chain *chain, const oto_command *command);
/* While an ear is not `audible`, its flat gain jumps to what is wanted. */
void oto_chain_begin_hop(oto_chain *chain, const bool *audible);
/* Samples [first, first + count) of a hop, from each microphone's hop to out[ear][OTO_HOP]. */
void oto_chain_process(oto_chain *chain, const float *const *in, float *out, int first, int count);
oto_chain_view oto_chain_view_of(const oto_chain *chain, int ear);
void oto_chain_retire(oto_chain *chain);
