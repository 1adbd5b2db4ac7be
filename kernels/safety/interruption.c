/* The jitter is slow to prove a howl that is chaotic, that clipping has locked to the sample rate,
 * or whose loop is not as long as the engine believes. Such a howl is narrow in band, and
 * keeps its level while its phase wanders, which the jitter itself sees to. A tone's phase is
 * still, and speech and music do not keep their level. Shares and ratios here are of power. */
#include "interruption.h"

static const float METER_S = 0.012f, SLOW_METER_S = 0.06f;
static const double HIGH_HZ = 2200, HIGHEST_HZ = 6900; /* what is higher is not tested */
static const float COHERENT = 0.7f, FADING = 0.4f, LOW_FADING = 0.84f, ROUGH = 0.025f;
static const float FLAT_ROUGH = 0.005f, FLAT_DB = 0.3f, FLAT_DB_A_RADIAN = 3;
static const float STEADY_S = 0.12f, LIMITED_S = 0.05f, FORGET_S = 0.3f;
static const float NEARLY_PROVEN_BITS = 12; /* the jitter is left to finish */
static const float DEAD = 0.15f, DEAD_S = 0.03f, LISTEN_S = 0.045f;
static const float ACCUSED_S = 2, EXCUSED_S = 5, FIRST_RETRY_S = 0.03f, LAST_RETRY_S = 30;

/* A tone's treble over its power. Beyond the pre-emphasis's peak, no sound's is as high. */
static float emphasis(double hz, int spacing, int rate_hz) {
    const double angle = 2 * OTO_PI * hz * spacing / rate_hz;
    return angle < OTO_PI ? (float)(2 - 2 * cos(angle)) : 8;
}

void oto_interruption_init(oto_interruption *test, const oto_jitter *jitter, int rate_hz) {
    const int spacing = jitter->periodicity.spacing;
    *test = (oto_interruption){.hop_s = (float)OTO_HOP / (float)rate_hz,
                               .high_treble = emphasis(HIGH_HZ, spacing, rate_hz),
                               .highest_treble = emphasis(HIGHEST_HZ, spacing, rate_hz)};
}

static bool near(float a, float b) { return a < 2 * b && b < 2 * a; }

static void measure(oto_interruption *test, const float *input, int spacing) {
    float emphasised[OTO_HOP];
    oto_emphasise(emphasised, input, OTO_HOP, spacing);
    const float weight = test->hop_s / METER_S;
    test->power += weight * (oto_hop_dot(input, input) - test->power);
    test->treble += weight * (oto_hop_dot(emphasised, emphasised) - test->treble);
    test->slow_treble += test->hop_s / SLOW_METER_S * (test->treble - test->slow_treble);
    test->top_treble += test->hop_s / SLOW_METER_S * (test->treble - test->top_treble);
    test->top_treble = oto_max(test->treble, test->top_treble);
}

static bool is_high(const oto_interruption *test) {
    return test->treble > test->high_treble * test->power;
}

static bool is_narrow(const oto_interruption *test, const oto_jitter *jitter) {
    const oto_periodicity *heard = &jitter->periodicity;
    /* Lower down, voices and instruments repeat too, but their harmonics spread them. */
    return ((is_high(test) && heard->coherence > COHERENT) || heard->pure) &&
           test->treble < test->highest_treble * test->power;
}

/* How long a narrow sound like this may last uninterrupted; negative if it is no suspect. */
static float allowed_s(const oto_interruption *test, const oto_jitter *jitter, oto_risk risk) {
    const float roughness = (jitter->roughness - oto_periodicity_error(&jitter->periodicity)) /
                            oto_max(jitter->periodicity.slope * jitter->per_16k, 0.2f);
    /* A struck bar is as pure as a low howl, but dies away. */
    if (!is_high(test) && test->treble < LOW_FADING * test->top_treble)
        return -FORGET_S;
    /* Hard saturation holds the level. Added sound would move that as much as it does the phase. */
    if (roughness > FLAT_ROUGH &&
        jitter->ripple_db < oto_min(FLAT_DB_A_RADIAN * roughness, FLAT_DB))
        return is_high(test) ? LIMITED_S : STEADY_S;
    const bool still = roughness < ROUGH && jitter->periodicity.coherence > COHERENT;
    if (still || test->treble < FADING * test->slow_treble || (risk == OTO_CALM && !is_high(test)))
        return -FORGET_S;
    return risk == OTO_LIMITED ? LIMITED_S : STEADY_S;
}

static bool is_due(oto_interruption *test, const oto_jitter *jitter, oto_risk risk) {
    const bool narrow = is_narrow(test, jitter);
    const bool excused = test->excused_s > 0 && near(test->slow_treble, test->tested);
    test->accused_s = oto_max(test->accused_s - test->hop_s, 0);
    test->excused_s = oto_max(test->excused_s - test->hop_s, -1);
    if (excused && test->retry_s == 0)
        test->excused_s = EXCUSED_S;
    else if (test->excused_s == -1)
        test->retry_s = 0;
    const float time_s = narrow && !excused ? allowed_s(test, jitter, risk) : -FORGET_S;
    test->suspicion = oto_max(test->suspicion + test->hop_s / time_s, 0);
    return (test->suspicion > 1 && jitter->evidence < NEARLY_PROVEN_BITS) ||
           (test->accused_s > 0 && narrow && 2 * test->treble > test->tested);
}

/* A sound may end by chance, so a howl must die twice. One that neither died nor went on as before
 * may be a howl under other sound, and is tried again. */
static bool conclude(oto_interruption *test, bool died, bool unmoved) {
    const bool proven = died && test->accused_s > 0;
    test->left_s = test->dead_s = test->suspicion = 0;
    test->accused_s = died ? ACCUSED_S : 0;
    test->retry_s = died || unmoved ? 0 : oto_clamp(3 * test->retry_s, FIRST_RETRY_S, LAST_RETRY_S);
    test->excused_s = unmoved ? EXCUSED_S : test->retry_s;
    return proven;
}

static bool listen(oto_interruption *test, const oto_jitter *jitter) {
    /* It must stay gone, or it was only the trough of a beat. */
    if (test->treble * oto_min(jitter->periodicity.coherence / test->coherence, 1) <
        DEAD * test->tested) {
        test->dead_s += test->hop_s;
        return test->dead_s > DEAD_S && conclude(test, true, false);
    }
    test->dead_s = 0;
    test->left_s -=
        test->hop_s * (2 * test->treble < test->tested ? 0.3f : 1); /* it may be dying */
    test->unmoved |= test->left_s < LISTEN_S / 3 && near(test->treble, test->tested);
    return test->left_s <= 0 && conclude(test, false, test->unmoved && is_narrow(test, jitter));
}

bool oto_interruption_update(oto_interruption *test, const oto_jitter *jitter, const float *input,
                             float delay_s, oto_risk risk) {
    measure(test, input, jitter->periodicity.spacing);
    if (test->left_s > 0)
        return listen(test, jitter);
    if (is_due(test, jitter, risk)) {
        test->unmoved = false;
        test->coherence = oto_clamp(jitter->periodicity.coherence, 0.01f, 1);
        test->tested = test->treble;
        test->left_s = delay_s + LISTEN_S;
    }
    return false;
}
