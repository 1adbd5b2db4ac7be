#include "evidence.h"

static const float LOOP_MEMORY_S = 0.05f, TONAL_MEMORY_S = 0.5f;
/* An estimate's noise adds to the power that it predicts. At 2, it would count against it. */
static const float VERIFIED = 1.5f;
/* Feedback is proven by a loop whose peak power stays clear of what tones and the estimate's own
 * doubt could fake, and whose mean power bears that out. */
static const float CLEAR = 0.05f, CLEAR_OF_STEADY = 0.5f, BORNE_OUT = 0.04f;
static const float CLEAR_S = 0.3f, UNCLEAR = 0.5f; /* how long, and what other moments take back */
static const float PROOF_S = 1; /* the proof stands until the loop has been harmless this long */
static const float CERTAIN = 1; /* a sound from outside is never this well predicted */
/* A much stronger loop is subtracted at once, on suspicion. So is any while the gain first fades
 * in, unless the sound is very tonal: a howl would come before the proof. */
static const float STRONG = 0.4f, STRONG_LEAST = 0.15f, STRONG_AND_GROWING = 0.3f,
                   SUSPICION_S = 0.1f;
static const float YOUTH_S = 0.28f, AGEING_S = 0.25f, YOUNG_TONALITY = 0.7f;
/* Of a proven loop, tones fake a power of about FAKED times their tonality. Up to HARMLESS, such a
 * loop is left alone. */
static const float FAKED = 0.025f, HARMLESS = 0.03f;
static const float MODULATION_TONALITY = 0.205f, MODULATION_RELEASE = 0.8f;
static const float MODULATION_LOOP_POWER = 0.15f, MODULATION_MEMORY_S = 2, LONE_TONE = 0.85f;
static const float MOST_TONALITY = 0.3f; /* so that one vowel or one brief howl cannot start it */

void oto_evidence_init(oto_evidence *evidence, int rate_hz) {
    *evidence = (oto_evidence){.hop_s = (float)OTO_HOP / (float)rate_hz,
                               .band = oto_min(16000 / (float)rate_hz, 1)};
}

void oto_evidence_listen(oto_evidence *evidence, const float *feedback, const float *errors,
                         float noise, float played) {
    const float weight = evidence->hop_s / LOOP_MEMORY_S;
    const float explained =
        (oto_hop_dot(feedback, feedback) + VERIFIED * oto_hop_dot(feedback, errors)) / OTO_HOP;
    /* It stands still while nothing is played. */
    evidence->loop_power +=
        weight * (explained - played * evidence->loop_power) / (played + 0.1f * noise);
    oto_smooth(&evidence->explained, explained / oto_max(noise, played), weight);
    oto_smooth(&evidence->present, oto_min(played / noise, 2), weight);
    if (played > 1e-3f * noise)
        evidence->heard_s = oto_min(evidence->heard_s + evidence->hop_s, 100);
}

void oto_evidence_prove(oto_evidence *evidence) { evidence->proof_s = PROOF_S; }

static bool is_clear(const oto_evidence *evidence, const oto_weighting *weighting, float steady) {
    const float least = CLEAR + CLEAR_OF_STEADY * steady;
    return evidence->heard_s > YOUTH_S && weighting->clear_loop_power > least &&
           evidence->loop_power > BORNE_OUT * evidence->band * weighting->peak_loop_power;
}

static bool is_strong(const oto_evidence *evidence, float tonality_now) {
    const float age = oto_clamp((evidence->heard_s - YOUTH_S) / AGEING_S, 0, 1);
    const float tonality = oto_max(evidence->tonality, tonality_now) - (1 - age) * YOUNG_TONALITY;
    return evidence->explained > age * STRONG_LEAST * evidence->band + STRONG * tonality;
}

void oto_evidence_judge(oto_evidence *evidence, const oto_weighting *weighting, float steady,
                        bool growing) {
    const float hop_s = evidence->hop_s, young_s = evidence->heard_s + 0.1f;
    const float tonality = oto_max(weighting->tonality, steady), power = evidence->loop_power;
    oto_smooth(&evidence->tonality, tonality, hop_s / oto_min(TONAL_MEMORY_S, young_s));
    oto_smooth(&evidence->loop_tonality,
               oto_min(oto_max(weighting->loop_tonality, steady), MOST_TONALITY),
               hop_s / oto_min(MODULATION_MEMORY_S, young_s));
    const float faked = oto_min(FAKED * evidence->tonality, HARMLESS);
    const float suspect = power > faked ? faked / power : 1;

    const bool clear = is_clear(evidence, weighting, steady);
    evidence->clear_s =
        oto_clamp(evidence->clear_s + (clear ? hop_s : -UNCLEAR * hop_s), 0, 2 * CLEAR_S);
    evidence->proof_s = oto_max(evidence->proof_s - hop_s, 0);
    evidence->suspicion_s = oto_max(evidence->suspicion_s - hop_s, 0);
    /* Very tonal sound, such as a celesta's, can fake it for longer, or for ever. */
    const float needed_s = CLEAR_S * oto_max(evidence->tonality, 1);
    if (evidence->clear_s > needed_s || evidence->explained > CERTAIN ||
        (evidence->proof_s > 0 && suspect < 1))
        oto_evidence_prove(evidence);
    if (is_strong(evidence, weighting->tonality) || (clear && evidence->suspicion_s > 0) ||
        (growing && power > STRONG_AND_GROWING * evidence->band))
        evidence->suspicion_s = SUSPICION_S;

    evidence->trust = evidence->proof_s + evidence->suspicion_s > 0
                          ? 1 - suspect * suspect * suspect * suspect
                          : 0;
    evidence->tonal =
        evidence->loop_tonality > MODULATION_TONALITY * (evidence->tonal ? MODULATION_RELEASE : 1);
    /* A lone tone draws a young estimate too fast to wait for the proof. */
    const bool likely = evidence->proof_s > 0 || (evidence->suspicion_s > 0 && steady > LONE_TONE);
    evidence->wants_modulation = likely && evidence->tonal && power > MODULATION_LOOP_POWER;
}
