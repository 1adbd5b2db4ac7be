/* The envelope drops at once to what a peak needs and holds for longer than the lookahead, so its
 * mean over the lookahead, which is the gain, has arrived when the delayed peak does. A peak
 * between samples shows later, and takes the gain down the rest of the way in a step. */
#include "limiter.h"

static const double HOLD_S = 0.012; /* a period of the lowest voice, so that it is not distorted */
static const double RELEASE_DB_PER_S = 200;
/* A steep fall of the gain makes true peaks of its own, so a sudden peak is given more room. */
static const float SUDDEN = 1.05f, SUDDEN_ROOM = 1.22f;
static const float LOUDEST = 1e30f; /* more could overflow, and counts as silence, as NaN does */
enum { WATCH = 2 * OTO_PEAK_TAPS }; /* after a loud sample, and until the margin has died away */
static const float DEEPEST = 1e-6f; /* bounds the time to recover; the clamp does the rest */

void oto_limiter_init(oto_limiter *limiter, int rate_hz, int lookahead, float ceiling) {
    *limiter = (oto_limiter){.ceiling = ceiling,
                             .release = oto_from_db(RELEASE_DB_PER_S / rate_hz),
                             .lookahead = lookahead,
                             .hold_samples = (int)(HOLD_S * rate_hz),
                             .settled = lookahead,
                             .nearly = 1.05f,
                             .envelope = 1};
    for (int i = 0; i < OTO_MAX_LOOKAHEAD + OTO_HOP; i++)
        limiter->envelopes[i] = 1;
}

void oto_limiter_hold_true_peaks(oto_limiter *limiter) {
    limiter->between_samples = true;
    limiter->nearly = 1.02f; /* still more than the envelope can rise within a lookahead */
    oto_true_peak_init(&limiter->true_peak, limiter->lookahead);
}

static void follow(oto_limiter *limiter, float magnitude) {
    const float ceiling = limiter->ceiling;
    if (limiter->hold > 0)
        limiter->hold--;
    else
        limiter->envelope = oto_min(limiter->envelope * limiter->release, 1);
    if (limiter->between_samples && magnitude * limiter->envelope > SUDDEN * ceiling)
        magnitude *= SUDDEN_ROOM;
    if (magnitude > ceiling && magnitude * limiter->envelope * limiter->nearly > ceiling) {
        limiter->envelope = oto_clamp(ceiling / magnitude, DEEPEST, limiter->envelope);
        limiter->hold = limiter->hold_samples;
    }
    limiter->settled =
        limiter->envelope < 1 ? 0 : oto_min_int(limiter->settled + 1, limiter->lookahead);
}

/* No peak can reach the ceiling from samples up to this. */
static float harmless(const oto_limiter *limiter) {
    return limiter->between_samples ? limiter->ceiling / OTO_MOST_OVERSHOOT : limiter->ceiling;
}

/* Returns the true peak that has just shown, and holds the envelopes on its way to what it needs.
 */
static float catch_true_peak(oto_limiter *limiter, const float *input, float *envelope) {
    limiter->watch = fabsf(*input) > harmless(limiter) ? WATCH : oto_max_int(limiter->watch - 1, 0);
    if (limiter->watch == 0)
        return 0;
    const float peak = oto_true_peak_next(&limiter->true_peak, input);
    if (limiter->true_peak.margin > harmless(limiter) / 4)
        limiter->watch = WATCH;
    if (peak > limiter->ceiling)
        for (int back = 1; back <= limiter->true_peak.delay; back++)
            envelope[-back] = oto_min(limiter->ceiling / peak, envelope[-back]);
    return peak;
}

void oto_limiter_process(oto_limiter *limiter, const float *in, float *out, int first, int count) {
    float *input = limiter->input + OTO_MAX_LOOKAHEAD;
    float *envelopes = limiter->envelopes + OTO_MAX_LOOKAHEAD;
    const int end = first + count, lookahead = limiter->lookahead;
    const float ceiling = limiter->ceiling, quiet = harmless(limiter);

    int over = limiter->settled < lookahead || limiter->watch > 0;
    for (int i = first; i < end; i++) {
        input[i] = in[i];
        envelopes[i] = 1;
        over |= !(fabsf(in[i]) <= quiet);
    }
    if (!over) {
        for (int i = first; i < end; i++)
            out[i] = input[i - lookahead];
    } else {
        for (int i = first; i < end; i++) {
            input[i] = fabsf(input[i]) < LOUDEST ? input[i] : 0;
            const float peak =
                limiter->between_samples ? catch_true_peak(limiter, input + i, envelopes + i) : 0;
            follow(limiter, oto_max(peak, fabsf(input[i])));
            envelopes[i] = limiter->envelope;
            float sum = 0;
            for (int back = 0; back <= lookahead; back++)
                sum += envelopes[i - back];
            float gain = sum / (float)(lookahead + 1);
            out[i] = oto_clamp(input[i - lookahead] * gain, -ceiling, ceiling);
        }
    }
    if (end == OTO_HOP)
        for (int i = 0; i < OTO_MAX_LOOKAHEAD; i++) {
            limiter->input[i] = limiter->input[i + OTO_HOP];
            limiter->envelopes[i] = limiter->envelopes[i + OTO_HOP];
        }
}
