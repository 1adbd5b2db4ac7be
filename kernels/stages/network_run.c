#include "../include/beamformer.h"
#include "network.h"

float oto_network_run(const oto_vector *vector, const float *table, int ears, const float *in,
                      float *out, int hops) {
    struct {
        oto_filter_bank bank;
        oto_network network;
    } *self = oto_allocate(sizeof *self);
    if (!self)
        return NAN;
    oto_bank_init(&self->bank, vector, 2 * ears, ears);
    oto_network_start(&self->network, (const oto_weights *)table, vector);
    for (int hop = 0; hop < hops; hop++, in += 2 * ears * OTO_HOP, out += ears * OTO_HOP) {
        if (!oto_bank_exchange(&self->bank, in, out, 0, OTO_HOP))
            continue;
        oto_spectrum spectra[2 * OTO_MAX_EARS];
        oto_bank_analyse(&self->bank, spectra);
        oto_network_hear(&self->network, spectra, ears);
        if (hop % 4 == 1) {
            oto_network_steer(&self->network, 0);
            oto_network_prepare_wide(&self->network);
            oto_network_prepare_narrow(&self->network);
        }
        for (int ear = 0; ear < ears; ear++)
            oto_network_beam(&self->network, ear, &spectra[ear]);
        oto_bank_synthesise(&self->bank, spectra);
    }
    const float odds = self->network.odds;
    oto_destroy(self);
    return odds;
}
