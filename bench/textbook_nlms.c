/* The baseline of engine_speed.py: NLMS as a textbook gives it, one sample at a time. */
#include <stddef.h>

/* `played` holds `taps - 1` samples of the past before its first. `filter` is updated in place. */
void textbook_nlms(const float *played, const float *mic, float *cancelled, size_t frames,
                   float *filter, int taps, float step) {
    for (size_t n = 0; n < frames; n++) {
        const float *newest = played + n + taps - 1;
        float estimate = 0, energy = 1e-6f;
        for (int tap = 0; tap < taps; tap++) {
            estimate += filter[tap] * newest[-tap];
            energy += newest[-tap] * newest[-tap];
        }
        cancelled[n] = mic[n] - estimate;
        const float scale = step * cancelled[n] / energy;
        for (int tap = 0; tap < taps; tap++)
            filter[tap] += scale * newest[-tap];
    }
}
