/* Help for an LMS rule where one fixed step fails it: a larger step while it starts and while the
 * loop rings, and the phase modulation while steady tones would draw it. */
#pragma once
#include "ringing.h"
#include "steadiness.h"

typedef struct {
    oto_ringing ringing;
    oto_steadiness steadiness;
    float starting, recovering; /* what each adds to the step, in steps */
    float steady;

    float boost; /* the step to take, over the one that is set */
    bool wants_modulation;
} oto_assist;

void oto_assist_init(oto_assist *assist, const oto_vector *vector, int rate_hz, bool cold);
/* At the end of a hop. `loop_power` is the filter's, at the gain that is set. */
void oto_assist_update(oto_assist *assist, const oto_span *span, float loop_power);
