/* The network that steers speech-in-noise's beam. otoloop/beamformer/network.py defines and trains
 * it, design.py has these sizes, and weights.py lays out the table. */
#pragma once
#include "../dsp/filter_bank.h"

enum {
    NET_BANDS = 32,
    NET_SIGNALS = 4,
    NET_HISTORY = 7, /* hops of spectra */
    NET_FEATURES = 24,
    NET_ENCODED = 32,
    NET_SQUEEZED = 8,
    NET_WIDE = 160,
    NET_SPREAD = 16,
    NET_NARROW = 48,
    NET_DECODED = 48,
    NET_OUTPUTS = 32, /* 18, padded to whole hops */
    NET_BOTH = NET_ENCODED + NET_SPREAD
};

/* For one layout of microphones. Matrices are [input][output]. */
typedef struct {
    float ear[NET_SIGNALS], age[NET_SIGNALS], unused[8]; /* where each signal comes from */
    oto_spectrum mixes[NET_SIGNALS][2];                  /* of the front and rear microphones */
    float banding[OTO_BINS * NET_BANDS], interpolation[NET_BANDS * OTO_BINS];
    float encode[NET_BANDS][NET_FEATURES * NET_ENCODED], encode_bias[NET_BANDS][NET_ENCODED];
    float squeeze[NET_ENCODED * OTO_HOP];
    float wide_input[NET_BANDS * NET_SQUEEZED * 4 * NET_WIDE];
    float wide_hidden[NET_WIDE * 4 * NET_WIDE], wide_bias[4 * NET_WIDE];
    float spread[NET_WIDE * NET_BANDS * NET_SPREAD], spread_bias[NET_BANDS * NET_SPREAD];
    float narrow_input[NET_BOTH * 4 * NET_NARROW];
    float narrow_hidden[NET_NARROW * 4 * NET_NARROW], narrow_bias[4 * NET_NARROW];
    float decode[NET_NARROW * NET_DECODED], skip[NET_BOTH * NET_DECODED], decode_bias[NET_DECODED];
    float output[NET_DECODED * NET_OUTPUTS], output_bias[NET_BANDS * NET_OUTPUTS];
    float noisy[NET_WIDE], noisy_bias[OTO_HOP];
} oto_weights;

typedef struct {
    oto_spectrum heard[NET_HISTORY][OTO_MAX_EARS][2], signals[NET_SIGNALS];
    oto_spectrum beams[OTO_MAX_EARS][NET_SIGNALS];
    float products[16][OTO_BINS];
    float level_sums[NET_BANDS];
    float wide[NET_WIDE], wide_cell[NET_WIDE], wide_gates[4 * NET_WIDE];
    float narrow[NET_BANDS * NET_NARROW], narrow_cell[NET_BANDS * NET_NARROW];
    float narrow_gates[NET_BANDS][4 * NET_NARROW];
    const oto_weights *weights;
    const oto_vector *vector;
    float level_count;
    int newest;
    float level; /* of the last frame, over the usual, as fourth roots of power */
    float odds;  /* the log odds that there is more to hear than a lone talker */
} oto_network;

void oto_network_start(oto_network *network, const oto_weights *weights, const oto_vector *vector);
/* For each hop of the filter bank: takes the front and rear microphones of `ears` ears. */
void oto_network_hear(oto_network *network, const oto_spectrum *heard, int ears);
/* After every other hop. `width` is the beam's, as the network was taught it. */
void oto_network_steer(oto_network *network, float width);
/* Once each between steerings: the share of the next that is known already. */
void oto_network_prepare_wide(oto_network *network);
void oto_network_prepare_narrow(oto_network *network);
/* The last hop heard, through an ear's beam. */
void oto_network_beam(const oto_network *network, int ear, oto_spectrum *beam);
