/* The envelope drops at once to what a peak needs and holds for longer than the lookahead, so its
 * mean over the lookahead, which is the gain, has arrived when the delayed peak does. */
#include "limiter.h"

static const double HOLD_S = 0.012; /* a period of the lowest voice, so that it is not distorted */
static const double RELEASE_DB_PER_S = 200;
static const float NEARLY = 1.05f;  /* more than the envelope can rise within a lookahead */
static const float DEEPEST = 1e-6f; /* bounds the time to recover; the clamp does the rest */

void oto_limiter_init(oto_limiter *limiter, int rate_hz, int lookahead, float ceiling) {
    *limiter = (oto_limiter){.ceiling = ceiling,
                             .release = oto_from_db(RELEASE_DB_PER_S / rate_hz),
                             .lookahead = lookahead,
                             .hold_samples = (int)(HOLD_S * rate_hz),
                             .settled = lookahead,
                             .envelope = 1};
    for (int i = 0; i < OTO_MAX_LOOKAHEAD + OTO_HOP; i++)
        limiter->envelopes[i] = 1;
}

static void follow(oto_limiter *limiter, float magnitude) {
    if (limiter->hold > 0)
        limiter->hold--;
    else
        limiter->envelope = oto_min(limiter->envelope * limiter->release, 1);
    if (magnitude > limiter->ceiling && magnitude * limiter->envelope * NEARLY > limiter->ceiling) {
        limiter->envelope = oto_clamp(limiter->ceiling / magnitude, DEEPEST, limiter->envelope);
        limiter->hold = limiter->hold_samples;
    }
    limiter->settled =
        limiter->envelope < 1 ? 0 : oto_min_int(limiter->settled + 1, limiter->lookahead);
}

void oto_limiter_process(oto_limiter *limiter, const float *in, float *out, int first, int count) {
    float *input = limiter->input + OTO_MAX_LOOKAHEAD;
    float *envelopes = limiter->envelopes + OTO_MAX_LOOKAHEAD;
    const int end = first + count, lookahead = limiter->lookahead;
    const float ceiling = limiter->ceiling;

    int over = limiter->settled < lookahead;
    for (int i = first; i < end; i++) {
        input[i] = in[i];
        envelopes[i] = 1;
        over |= !(fabsf(in[i]) <= ceiling);
    }
    if (!over) {
        for (int i = first; i < end; i++)
            out[i] = input[i - lookahead];
    } else {
        for (int i = first; i < end; i++) {
            input[i] = isfinite(input[i]) ? input[i] : 0;
            follow(limiter, fabsf(input[i]));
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
