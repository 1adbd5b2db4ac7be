#include "assist.h"

static const float STARTING = 8, STARTING_S = 0.5f, RECOVERING = 4, RECOVERING_S = 0.3f;
static const float STEADY = 0.08f, STEADY_S = 1, MODULATION_LOOP_POWER = 0.15f;
static const float MOST_STEADY = 0.3f; /* so that one brief howl cannot start the modulation */

void oto_assist_init(oto_assist *assist, const oto_vector *vector, int rate_hz, bool cold) {
    *assist = (oto_assist){.starting = cold ? STARTING : 0, .boost = 1};
    oto_ringing_init(&assist->ringing, vector, rate_hz);
    oto_steadiness_init(&assist->steadiness, vector, rate_hz);
}

void oto_assist_update(oto_assist *assist, const oto_span *span, float loop_power) {
    const float hop_s = assist->ringing.hop_s, *cancelled = span->cancelled;
    oto_ringing_listen(&assist->ringing, &cancelled, 1, span, 0);
    if (oto_hop_dot(span->reference, span->reference) > 0) /* the start is when something plays */
        assist->starting *= 1 - hop_s / STARTING_S;
    assist->recovering =
        assist->ringing.growing ? RECOVERING : assist->recovering * (1 - hop_s / RECOVERING_S);
    assist->boost = 1 + oto_max(assist->starting, assist->recovering);

    const float steady =
        oto_min(oto_steadiness_update(&assist->steadiness, cancelled), MOST_STEADY);
    assist->steady += hop_s / STEADY_S * (steady - assist->steady);
    assist->wants_modulation = assist->steady > STEADY && loop_power > MODULATION_LOOP_POWER;
}
