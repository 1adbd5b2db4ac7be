/* The latest samples of a signal, in one piece. They lie in a buffer with room to slide, and are
 * moved back only when that runs out. */
#pragma once
#include "../dsp/common.h"

enum { OTO_SLIDE = 32 * OTO_HOP };

/* `buffer` holds count + OTO_SLIDE samples, and the window starts at *start. Drops its oldest hop,
 * and returns where the newest goes. */
static inline float *oto_slide(float *buffer, int *start, int count) {
    *start += OTO_HOP;
    if (*start > OTO_SLIDE) {
        memmove(buffer, buffer + *start, (size_t)(count - OTO_HOP) * sizeof *buffer);
        *start = 0;
    }
    return buffer + *start + count - OTO_HOP;
}
