#include "saturation.h"
#include "../vector/vector.h"

static const double BAND = 0.94; /* of half the rate: where the filters are 6 dB down */

/* A low-pass under a Hann window, at `time` samples from its middle. */
static float low_pass(double time, int reach) {
    if (fabs(time) >= reach)
        return 0;
    const double window = cos(OTO_PI / 2 * time / reach), angle = OTO_PI * BAND * time;
    return (float)(BAND * window * window * (time == 0 ? 1 : sin(angle) / angle));
}

void oto_saturation_init(oto_saturation *self, const oto_saturation_settings *settings) {
    const int reach = settings->reach;
    *self = (oto_saturation){.settings = *settings, .follow = 1};
    if (settings->lag > 0)
        self->follow -= expf(-1 / (OTO_OVERSAMPLING * settings->lag));
    for (int phase = 0; phase < OTO_OVERSAMPLING; phase++)
        for (int tap = 0; tap < OTO_SATURATION_TAPS; tap++) {
            const double early = (double)(OTO_OVERSAMPLING - 1 - phase) / OTO_OVERSAMPLING;
            const int age = OTO_SATURATION_TAPS - 1 - tap;
            /* With no time for filters, each sample is held, and so aliases. */
            self->up[phase][tap] = reach ? low_pass(age - early - reach, reach) : (float)!age;
            self->down[OTO_OVERSAMPLING * tap + phase] =
                (reach ? low_pass(age + early - reach, reach) : (float)!age) / OTO_OVERSAMPLING;
        }
}

static float *make_room(float *samples, int length, int count) {
    memmove(samples, samples + count, (size_t)(length - count) * sizeof *samples);
    return samples + length - count;
}

float oto_saturation_bend(oto_saturation *self, const oto_vector *vector, float drive) {
    const oto_saturation_settings *settings = &self->settings;
    float *newest = make_room(self->drive, OTO_SATURATION_TAPS, 1);
    float *added = make_room(self->added, OTO_SATURATION_FINE_TAPS, OTO_OVERSAMPLING);
    *newest = drive;
    for (int phase = 0; phase < OTO_OVERSAMPLING; phase++) {
        const float fine = vector->dot(self->up[phase], self->drive, OTO_SATURATION_TAPS);
        self->travel += self->follow * (fine - self->travel);
        const float bent = tanhf(self->travel / settings->peak);
        added[phase] = settings->peak * bent * (1 + settings->asymmetry * bent) - self->travel;
    }
    return newest[-2 * settings->reach] +
           vector->dot(self->down, self->added, OTO_SATURATION_FINE_TAPS);
}
