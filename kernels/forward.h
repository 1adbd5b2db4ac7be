/* The chain in use, and the crossfade to another. */
#pragma once
#include "chain.h"

typedef struct {
    oto_chain *chain, *incoming, *queued;
    int ears, warm_up, fade;
    int position; /* of the hop in the crossfade; negative while `incoming` warms up unheard */
} oto_forward;

void oto_forward_init(oto_forward *forward, const oto_engine_settings *settings);
/* Only between hops. A `jump` is for when the output is silent. */
void oto_forward_switch(oto_forward *forward, oto_chain *chain, bool jump);

/* As the chain's functions of these names. */
void oto_forward_begin_hop(oto_forward *forward, const bool *audible);
void oto_forward_process(oto_forward *forward, const float *const *in, float *out, int first,
                         int count);
oto_chain_view oto_forward_view(const oto_forward *forward, int ear);
