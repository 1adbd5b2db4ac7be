/* In a howl the input repeats itself after one trip round the loop, as a held note may. But only a
 * howl comes back sooner when the output is sent sooner. So while the input repeats, the output's
 * timing is moved at random every few milliseconds, and the phase of the input's autocorrelation
 * must move with it. Unlike a change of level, that passes limiters, compressors and saturation.
 *
 * The test is sequential: a cumulative sum of log likelihood ratios that restarts at zero. The
 * jitter begins at the size of the sound's own, and grows only with the evidence. */
#include "jitter.h"

static const float PERIODIC = 0.6f, DECAY_DB = 1.5f; /* a trip */
static const float LEAST_DEPTH = 0.0005f, MOST_DEPTH = 0.5f, MOST_TURN = 0.2f;
static const float OVER_NOISE = 3, DOUBLING_BITS = 3;
static const float STABLE_RESPONSE = 0.5f, NOISE_SHARE = 0.6f, TOLERANCE = 0.15f;
static const float MOST_BITS = 3, APERIODIC_BITS = 1, LEAK_BITS = 0.1f; /* a frame */
static const float TREND_WEIGHT = 0.15f, NOISE_WEIGHT = 0.2f, LEVEL_WEIGHT = 0.3f, OUTLIER = 0.3f;
static const double PATH_S = 0.0015; /* from its start to the bulk of its response */

void oto_jitter_init(oto_jitter *jitter, const oto_vector *vector, int rate_hz) {
    *jitter = (oto_jitter){.settling = (int)(PATH_S * rate_hz) + OTO_HOP / 2,
                           .per_16k = (float)rate_hz / 16000,
                           .sign = 1,
                           .random = 1};
    oto_periodicity_init(&jitter->periodicity, vector, rate_hz);
    jitter->frame_hops = jitter->periodicity.frame / OTO_HOP;
}

/* The log likelihood ratio of a howl, whose phase takes the whole step, against a sound from
 * outside, which takes none of it or as much as a stable loop feeds back. Errors have heavy tails.
 */
static float weigh(const oto_jitter *jitter, float turn, float step) {
    const float response = turn * step / (step * step + 1e-20f);
    const float as_howl = turn - step;
    const float as_sound = turn - step * oto_clamp(response, 0, STABLE_RESPONSE);
    const float floor =
        NOISE_SHARE * jitter->noise * jitter->noise + TOLERANCE * TOLERANCE * step * step + 1e-12f;
    return oto_min(log2f((as_sound * as_sound + floor) / (as_howl * as_howl + floor)), MOST_BITS);
}

/* `step` is by how many samples the advance changed, in the frame whose echo has just come in. */
static float listen(oto_jitter *jitter, float step) {
    const oto_periodicity *heard = &jitter->periodicity;
    jitter->growth_db += LEVEL_WEIGHT * (heard->growth_db - jitter->growth_db);
    jitter->ripple_db += LEVEL_WEIGHT * (oto_min(fabsf(heard->growth_db), 2) - jitter->ripple_db);
    if (heard->coherence < PERIODIC) {
        jitter->roughness = jitter->trend = 0;
        return -APERIODIC_BITS;
    }
    const float turn = heard->turn - jitter->trend, expected = step * heard->slope;
    const float bits = weigh(jitter, turn, expected);
    const float error =
        oto_clamp(fabsf(turn) < fabsf(turn - expected) ? turn : turn - expected, -OUTLIER, OUTLIER);
    jitter->trend = oto_clamp(jitter->trend + TREND_WEIGHT * error, -1, 1);
    jitter->noise += NOISE_WEIGHT * (fabsf(error) - jitter->noise);
    jitter->roughness += NOISE_WEIGHT * (oto_min(fabsf(turn), OUTLIER) - jitter->roughness);
    /* What dies away quickly is no howl, even if it is all feedback. */
    return (jitter->growth_db < -DECAY_DB ? oto_min(bits, 0) : bits) - LEAK_BITS;
}

/* Mostly the sign alternates, as only a change tells anything. */
static float next_advance(oto_jitter *jitter, float depth) {
    const float slope = jitter->periodicity.slope, unit = jitter->per_16k;
    if (jitter->periodicity.coherence < PERIODIC && jitter->evidence == 0)
        return 0;
    jitter->random = jitter->random * 1664525u + 1013904223u;
    jitter->sign *= jitter->random >> 30 ? -1 : 1;
    const float first = oto_clamp(OVER_NOISE * oto_max(jitter->roughness, jitter->noise) / slope,
                                  LEAST_DEPTH * unit, depth * unit);
    const float most = oto_min(MOST_TURN / slope, MOST_DEPTH * unit);
    return jitter->sign * oto_min(first * exp2f(jitter->evidence / DOUBLING_BITS), most);
}

void oto_jitter_update(oto_jitter *jitter, const float *input, int delay, int loop, float depth) {
    float *advances = jitter->advances;
    jitter->advance.from = jitter->advance.to;
    if (++jitter->hop == jitter->frame_hops) {
        jitter->hop = 0;
        jitter->frame++;
    }
    const int echo_hops = (delay + jitter->settling + OTO_HOP / 2) / OTO_HOP;
    if (jitter->hop == echo_hops % jitter->frame_hops) {
        const unsigned sent = jitter->frame - 1 - (unsigned)(echo_hops / jitter->frame_hops);
        const float step =
            advances[sent % OTO_JITTER_FRAMES] - advances[(sent - 1) % OTO_JITTER_FRAMES];
        oto_periodicity_update(&jitter->periodicity, input + OTO_HOP, loop);
        jitter->evidence = oto_max(jitter->evidence + listen(jitter, step), 0);
    }
    if (jitter->hop == 0)
        advances[jitter->frame % OTO_JITTER_FRAMES] = jitter->advance.to =
            next_advance(jitter, depth);
}
