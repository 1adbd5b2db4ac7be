/* A windowed sinc interpolates eight points a sample. One this short misses what lies near half the
 * rate, where converters differ too, so the recent peak of that band is added as a margin. The
 * nearer a tone is to half the rate, the further the sinc's tails reach, and it counts for more. */
#include "true_peak.h"

static const double MARGIN = 2.1;
static const float MARGIN_DECAY = 0.99f, NYQUIST_POLE = -0.98f, NYQUIST_MARGIN = 2.5f;

static double sinc(double x) { return sin(OTO_PI * x) / (OTO_PI * x); }

void oto_true_peak_init(oto_true_peak *peak, int lookahead) {
    const int delay = oto_min_int(lookahead, OTO_PEAK_TAPS / 2);
    *peak = (oto_true_peak){.delay = delay};
    for (int phase = 1; phase < OTO_PEAK_PHASES; phase++) {
        float sum = 0;
        for (int tap = 0; tap < 2 * delay; tap++) {
            const double time = delay - tap - (double)phase / OTO_PEAK_PHASES;
            sum += peak->taps[tap][phase] = (float)(sinc(time) * sinc(time / (delay + 0.3)));
        }
        for (int tap = 0; tap < 2 * delay; tap++)
            peak->taps[tap][phase] /= sum;
    }
    /* A Hann window moved to half the rate, as wide in frequency as what the sinc misses. */
    const int length = oto_min_int(7 * delay / 2, OTO_PEAK_TAPS);
    for (int tap = 0; tap < length; tap++) {
        const double window = (1 - cos(2 * OTO_PI * (tap + 0.5) / length)) / length;
        peak->taps[tap][0] = (float)((tap % 2 ? -MARGIN : MARGIN) * window);
    }
}

float oto_true_peak_next(oto_true_peak *peak, const float *newest) {
    float points[OTO_PEAK_PHASES] = {0};
    for (int tap = 0; tap < OTO_PEAK_TAPS; tap++)
        for (int phase = 0; phase < OTO_PEAK_PHASES; phase++)
            points[phase] += peak->taps[tap][phase] * newest[-tap];
    peak->near_nyquist = NYQUIST_POLE * peak->near_nyquist + (1 + NYQUIST_POLE) * points[0];
    peak->margin = oto_max(fabsf(points[0]) + NYQUIST_MARGIN * fabsf(peak->near_nyquist),
                           peak->margin * MARGIN_DECAY);
    float highest = fabsf(newest[-peak->delay]);
    for (int phase = 1; phase < OTO_PEAK_PHASES; phase++)
        highest = oto_max(fabsf(points[phase]), highest);
    return highest + peak->margin;
}
