/* A howl differs from a loud or tonal sound in one sure way: the input is the aid's own output, so
 * it falls when the gain does. Output that stays at the ceiling is cut at once. A tone that swells
 * and then stands below the ceiling, as a howl does under compression, is first tried with a nudge
 * too small to spoil music. */
#include "guard.h"

static const float CEILING_S = 0.06f; /* at the ceiling for this long is too long */
static const float TONE_S = 0.12f, TONE_ONSET_S = 0.008f, TRIAL_S = 0.05f;
static const float CUT = 0.4f, NUDGE = 0.8f, DEEPEST = 1e-5f;
static const float HOLD_S = 0.15f, INCURABLE_HOLD_S = 15, CALM_S = 4;
static const float RELEASE_DB_PER_S = 60, MAX_PATIENCE = 32;

void oto_guard_init(oto_guard *guard, int rate_hz, float ceiling) {
    float hop_s = (float)OTO_HOP / (float)rate_hz;
    int spacing = oto_max_int(rate_hz / 16000, 1);
    *guard = (oto_guard){.hop_s = hop_s,
                         .smoothing = oto_min(hop_s / 0.004f, 1),
                         .lowest_tone = (float)(2 * cos(2 * OTO_PI * 700 * spacing / rate_hz)),
                         .howl_power = ceiling * ceiling * 1e-4f,
                         .spacing = spacing,
                         .calm_s = CALM_S,
                         .patience = 1,
                         .cut = 1,
                         .share = 1};
}

/* In a sinusoid, the sum of a sample's two neighbours is a fixed multiple of it. Returns the share
 * of the power that breaks this rule, or 1 for a tone too low to be feedback. */
static float impurity(oto_guard *guard, const float *input) {
    const float *middle = input - guard->spacing;
    float sums[OTO_HOP];
    for (int i = 0; i < OTO_HOP; i++)
        sums[i] = input[i] + middle[i - guard->spacing];
    guard->power += guard->smoothing * (oto_hop_dot(middle, middle) - guard->power);
    guard->neighbours += guard->smoothing * (oto_hop_dot(sums, sums) - guard->neighbours);
    guard->product += guard->smoothing * (oto_hop_dot(sums, middle) - guard->product);
    float multiple = guard->product / (guard->power + 1e-30f);
    if (guard->power == 0 || multiple > guard->lowest_tone)
        return 1;
    return (guard->neighbours - multiple * guard->product) / guard->power;
}

static void start_trial(oto_guard *guard, bool nudging, bool tonal) {
    guard->trial_s = TRIAL_S;
    guard->trial_power = guard->power;
    guard->trial_tonal = tonal;
    guard->nudging = nudging;
}

/* A cut soon after the last one is held for longer, and released more slowly. */
static void cut(oto_guard *guard, float share, bool tonal) {
    guard->cut = oto_max(guard->cut * share, DEEPEST);
    guard->patience = guard->calm_s < CALM_S ? oto_min(2 * guard->patience, MAX_PATIENCE) : 1;
    guard->hold_s = HOLD_S * guard->patience;
    guard->release = oto_from_db(RELEASE_DB_PER_S * guard->hop_s / guard->patience);
    guard->calm_s = guard->ceiling_s = guard->tone_s = 0;
    guard->howls++;
    start_trial(guard, false, tonal);
}

static void end_trial(oto_guard *guard, bool curable) {
    float kept = guard->power / guard->trial_power;
    if (guard->nudging) {
        guard->nudging = false;
        if (kept < 1.1f * NUDGE * NUDGE && guard->tone_s > 0)
            cut(guard, CUT, true);
    } else if (guard->trial_tonal && kept < CUT * CUT) {
        guard->proven_howls++;
        if (!curable) {
            guard->hold_s = INCURABLE_HOLD_S * guard->patience;
            guard->release = oto_from_db(3 * guard->hop_s);
        }
    }
}

static void watch_tone(oto_guard *guard, bool pure) {
    guard->tone_s = pure ? guard->tone_s + guard->hop_s : 0;
    if (guard->tone_s <= TONE_ONSET_S)
        guard->tone_onset_power = guard->power;
    bool swelled = guard->power > 2 * guard->tone_onset_power;
    bool loud = guard->peak * guard->peak > guard->howl_power;
    if (guard->tone_s > TONE_S && swelled && loud && guard->trial_s <= 0) {
        guard->tone_onset_power = guard->power; /* try it again only if it swells again */
        start_trial(guard, true, true);
    }
}

void oto_guard_update(oto_guard *guard, const float *input, const float *output,
                      const oto_limiter *limiter, bool curable) {
    float impure = impurity(guard, input);
    guard->peak *= 1 - 20 * guard->hop_s;
    for (int i = 0; i < OTO_HOP; i++)
        guard->peak = oto_max(fabsf(output[i]), guard->peak);

    /* Time at the ceiling leaks away, so that a howl that beats or stutters still adds up. */
    float step = oto_limiter_active(limiter) ? guard->hop_s : -guard->hop_s / 2;
    guard->ceiling_s = oto_max(guard->ceiling_s + step, 0);
    if (guard->ceiling_s > CEILING_S)
        cut(guard, CUT * limiter->envelope, impure < 0.5f);
    watch_tone(guard, impure < 0.03f);
    if (guard->trial_s > 0 && (guard->trial_s -= guard->hop_s) <= 0)
        end_trial(guard, curable);

    if (guard->hold_s > 0)
        guard->hold_s -= guard->hop_s;
    else if (guard->cut == 1)
        guard->calm_s = oto_min(guard->calm_s + guard->hop_s, CALM_S);
    else if (guard->peak < 0.7f * limiter->ceiling && limiter->envelope == 1)
        guard->cut = oto_min(guard->cut * guard->release, 1);
    guard->share = guard->cut * (guard->nudging ? NUDGE : 1);
}
