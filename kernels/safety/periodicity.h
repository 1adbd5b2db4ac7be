/* How closely the input repeats itself after about one trip round the loop. */
#pragma once
#include "../vector/vector.h"

enum { OTO_LONGEST_FRAME = 576, OTO_MOST_LAGS = 384 };

typedef struct {
    const oto_vector *vector;
    int frame, lags, earliest; /* the lags begin that much before the loop's own delay */
    int spacing;               /* of the pre-emphasis */
    float widest;              /* the spread of a pure sound */
    float window[OTO_LONGEST_FRAME];
    float recent[OTO_LONGEST_FRAME + 2], earlier[OTO_LONGEST_FRAME + OTO_MOST_LAGS]; /* scratch */
    float weighted[OTO_LONGEST_FRAME], changes[OTO_LONGEST_FRAME];
    /* The analytic autocorrelation of the last frame, and the recent mean of its square. */
    float real[OTO_MOST_LAGS], imag[OTO_MOST_LAGS], coherences[OTO_MOST_LAGS];

    float coherence; /* at the best lag, up to 1 */
    float turn;      /* of the phase at that lag since the frame before, in radians */
    float growth_db; /* of the level over that lag */
    float spread;    /* of its frequencies, lately: their variance, in radians a sample squared */
    bool pure;       /* that spread is small */
    float slope;     /* radians that the sound turns by when it comes a sample sooner */
} oto_periodicity;

void oto_periodicity_init(oto_periodicity *self, const oto_vector *vector, int rate_hz);
/* Once a frame. `end` is just past its last sample, with OTO_HISTORY samples before it. `loop` is
 * the delay from the input to the start of the acoustic path. */
void oto_periodicity_update(oto_periodicity *self, const float *end, int loop);

/* The most by which `turn` errs for a steady tone, in radians: the window lets some of the tone's
 * mirror image through, and more the fewer periods it holds. */
static inline float oto_periodicity_error(const oto_periodicity *self) {
    const float bins = oto_max(self->slope * (float)self->frame / (float)OTO_PI, 1.2f);
    return 4 / ((float)OTO_PI * bins * (bins * bins - 1));
}

/* The first difference, which favours where howls lie over where speech is strong. */
static inline void oto_emphasise(float *restrict out, const float *in, int count, int spacing) {
    for (int i = 0; i < count; i++)
        out[i] = in[i] - in[i - spacing];
}
