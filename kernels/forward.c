#include "forward.h"

/* A compressor that starts from silence has found the level within the warm-up. */
static const double WARM_UP_S = 0.016, FADE_S = 0.012;

void oto_forward_init(oto_forward *forward, const oto_engine_settings *settings) {
    *forward = (oto_forward){.chain = settings->chain,
                             .ears = settings->ears,
                             .warm_up = (int)(WARM_UP_S * settings->rate_hz),
                             .fade = (int)(FADE_S * settings->rate_hz)};
}

static void replace(oto_chain **place, oto_chain *chain) {
    if (*place)
        oto_chain_retire(*place);
    *place = chain;
}

static void bring_in(oto_forward *forward, oto_chain *chain) {
    replace(&forward->incoming, chain);
    forward->position = -forward->warm_up - oto_chain_view_of(chain, 0).latency;
}

void oto_forward_switch(oto_forward *forward, oto_chain *chain, bool jump) {
    if (jump) {
        replace(&forward->chain, chain);
        replace(&forward->incoming, NULL);
        replace(&forward->queued, NULL);
    } else if (forward->incoming && forward->position > 0) {
        replace(&forward->queued, chain);
    } else {
        bring_in(forward, chain);
    }
}

void oto_forward_begin_hop(oto_forward *forward, const bool *audible) {
    oto_chain_begin_hop(forward->chain, audible);
    if (forward->incoming)
        oto_chain_begin_hop(forward->incoming, audible);
}

static void end_fading_hop(oto_forward *forward) {
    forward->position += OTO_HOP;
    if (forward->position < forward->fade)
        return;
    replace(&forward->chain, forward->incoming);
    forward->incoming = NULL;
    if (forward->queued)
        bring_in(forward, forward->queued);
    forward->queued = NULL;
}

void oto_forward_process(oto_forward *forward, const float *const *in, float *out, int first,
                         int count) {
    oto_chain_process(forward->chain, in, out, first, count);
    if (!forward->incoming)
        return;
    float next[OTO_MAX_EARS * OTO_HOP];
    oto_chain_process(forward->incoming, in, next, first, count);
    for (int i = first; i < first + count; i++) {
        const float share = oto_ease((float)(forward->position + i) / (float)forward->fade);
        for (int at = i; at < forward->ears * OTO_HOP; at += OTO_HOP)
            out[at] += share * (next[at] - out[at]);
    }
    if (first + count == OTO_HOP)
        end_fading_hop(forward);
}

oto_chain_view oto_forward_view(const oto_forward *forward, int ear) {
    const oto_chain_view view = oto_chain_view_of(forward->chain, ear);
    if (!forward->incoming)
        return view;
    const oto_chain_view next = oto_chain_view_of(forward->incoming, ear);
    return next.volume * next.stage_gain > view.volume * view.stage_gain ? next : view;
}
