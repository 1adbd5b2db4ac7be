/* Hears the loop begin to ring. The whitener removes a ringing band as it would a tone, so the
 * filter and its tests go blind just when they are needed. This listens to the treble as it is:
 * ringing repeats what was played one lap of the loop ago, and grows with every lap. */
#pragma once
#include "../vector/vector.h"

enum { OTO_RING_LAGS = 4 * OTO_HOP, OTO_RING_HOPS = 256 };

typedef struct {
    const oto_vector *vector;
    int spacing; /* between the taps of the high-pass */
    float hop_s;
    unsigned hop;
    float played[OTO_RING_LAGS + OTO_HOP], correlation[OTO_RING_LAGS];
    float power, played_powers[OTO_RING_LAGS / OTO_HOP + 1], levels_db[OTO_RING_HOPS];
    float laps, rise_db; /* since it began to ring */
    float cut_db;

    bool growing;      /* the treble has repeated and grown for longer than most onsets do */
    float attenuation; /* the share of the gain that stops the ringing */
} oto_ringing;

void oto_ringing_init(oto_ringing *ringing, const oto_vector *vector, int rate_hz);
/* Takes each microphone's hop, with its past before it. The more loop power is `known`, the sooner
 * it acts. Returns the loop power that rings in the hop where it acts, and otherwise 0. */
float oto_ringing_listen(oto_ringing *ringing, const float *const *cancelled, int microphones,
                         const oto_span *span, float known);
