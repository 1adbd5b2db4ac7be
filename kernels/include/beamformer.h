/* The speech-in-noise network with nothing around it, to compare with the one that was trained. */
#pragma once
#include "otoloop_plugin.h"

/* `table` is one layout's weights. The signals are [hop][channel][OTO_HOP], with two microphones
 * in and one beam out for each ear. Returns the last log odds of noise, or NaN without memory. */
float oto_network_run(const oto_vector *vector, const float *table, int ears, const float *in,
                      float *out, int hops);
