#include "microphones.h"

static const double LOW_HZ = 200, HIGH_HZ = 600, BLOCK_S = 0.05, GLIDE_S = 0.02, APART_S = 55e-6;
/* Shares kept from block to block. */
static const float LEVEL_MEMORY = 0.98f, SIDE_MEMORY = 0.99f, LOUDEST_MEMORY = 0.97f;
/* Ratios of energy. */
static const float TELLING = 1e-3f, DEAD = 0.02f, EAR_DEAD = 3e-4f, UNEQUAL = 0.25f;
static const float TINY = 1e-30f;
enum { CONVICTING = 3, CLEARING = 20 }; /* blocks */

void oto_microphones_init(oto_microphones *self, int rate_hz, int ears, int microphones) {
    *self = (oto_microphones){.ears = ears,
                              .microphones = microphones,
                              .block_hops = (int)(BLOCK_S * rate_hz / OTO_HOP),
                              .low_step = (float)(1 - exp(-2 * OTO_PI * LOW_HZ / rate_hz)),
                              .high_step = (float)(1 - exp(-2 * OTO_PI * HIGH_HZ / rate_hz)),
                              .glide = (float)(1 / (GLIDE_S * rate_hz)),
                              .samples_apart = (float)(APART_S * rate_hz),
                              .balance = 1};
    for (int ear = 0; ear < ears; ear++)
        self->pairs[ear].match = self->pairs[ear].rear_gain = 1;
}

static float louder(const oto_pair_sums *sums) { return oto_max(sums->front, sums->rear); }
static float correlation(const oto_pair_sums *sums) {
    return sums->cross / (sqrtf(sums->front) * sqrtf(sums->rear) + TINY);
}

/* From 1 for sound that comes from straight ahead, to −1. */
static float side(const oto_microphones *self, const oto_pair *pair) {
    const float lead = pair->block.lead * pair->match / (pair->block.slope + TINY);
    return correlation(&pair->block) > 0.8f ? oto_clamp(lead / self->samples_apart, -1, 1) : 0;
}

/* What the last block suggests. `other` is the other ear's energy, or 0. */
static oto_fault suspect(const oto_microphones *self, const oto_pair *pair, float other) {
    const oto_pair_sums *now = &pair->block;
    const float least = oto_min(now->front, now->rear), most = louder(now),
                alike = correlation(now);
    if (most < EAR_DEAD * other)
        return OTO_EAR_DEAD;
    if (self->microphones == 1)
        return OTO_SOUND;
    if (least < DEAD * most || (fabsf(alike) < 0.5f && least < UNEQUAL * most)) {
        /* The louder is the broken one if the quieter agrees with the other ear. */
        const bool roaring = least > UNEQUAL * UNEQUAL * other &&
                             least * UNEQUAL * UNEQUAL < other &&
                             sqrtf(least) * sqrtf(most) > other;
        return (now->front < now->rear) != roaring ? OTO_FRONT_DEAD : OTO_REAR_DEAD;
    }
    if (fabsf(alike) < 0.5f)
        return pair->fault; /* only hiss, or wind */
    if (alike < 0)
        return OTO_INVERTED;
    const bool doubted = pair->fault == OTO_SWAPPED;
    const oto_pair *partner = &self->pairs[pair == self->pairs && self->ears == 2];
    const float lean = pair->ahead - pair->behind;
    if (self->accord < (doubted ? -0.005f : -0.02f) && lean < partner->ahead - partner->behind)
        return OTO_SWAPPED;
    return OTO_SOUND;
}

static void blend(float *mean, float news, float memory) { *mean = news + memory * (*mean - news); }

static void judge(const oto_microphones *self, oto_pair *pair, float other) {
    const oto_fault suspected = suspect(self, pair, other);
    pair->suspicions =
        suspected == pair->suspected ? oto_min_int(pair->suspicions + 1, CLEARING) : 1;
    pair->suspected = suspected;
    if (pair->suspicions >= (suspected == OTO_SOUND ? CLEARING : CONVICTING))
        pair->fault = suspected;
    if (suspected != OTO_SOUND && suspected != OTO_SWAPPED)
        return;
    blend(&pair->usual.front, pair->block.front, LEVEL_MEMORY);
    blend(&pair->usual.rear, pair->block.rear, LEVEL_MEMORY);
    pair->match =
        oto_clamp(sqrtf((pair->usual.front + TINY) / (pair->usual.rear + TINY)), 0.1f, 10);
    const float from = side(self, pair);
    blend(&pair->ahead, from > 0.4f, SIDE_MEMORY);
    blend(&pair->behind, from < -0.4f, SIDE_MEMORY);
}

/* A head's shadow makes up to 3 dB of difference. More comes from the ears' gains. */
static float balance(const oto_pair *left, const oto_pair *right) {
    const float db = 10 * log10f((left->usual.front + TINY) / (right->usual.front + TINY));
    return oto_from_db(copysignf(oto_clamp(2 * (fabsf(db) - 3), 0, oto_min(fabsf(db), 40)), db));
}

static void end_block(oto_microphones *self, float *meters) {
    oto_pair *pairs = self->pairs;
    const float energies[] = {louder(&pairs[0].block), louder(&pairs[1].block)};
    const float energy = oto_max(energies[0], energies[1]);
    self->loudest = oto_max(energy, LOUDEST_MEMORY * self->loudest);
    if (energy > TELLING * self->loudest + TINY) { /* a pause says nothing */
        for (int ear = 0; ear < self->ears; ear++)
            judge(self, &pairs[ear], energies[1 - ear]);
        blend(&self->accord, side(self, &pairs[0]) * side(self, &pairs[1]), SIDE_MEMORY);
        if (self->ears == 2)
            self->balance = balance(&pairs[0], &pairs[1]);
    }
    for (int ear = 0; ear < self->ears; ear++) {
        pairs[ear].block = (oto_pair_sums){0};
        meters[ear] = (float)pairs[ear].fault;
        meters[OTO_MAX_EARS + ear] = -20 * log10f(pairs[ear].match);
    }
}

void oto_microphones_process(oto_microphones *self, const float *in, float *pairs, int first,
                             int count, float *meters) {
    for (int ear = 0; ear < self->ears; ear++) {
        oto_pair pair = self->pairs[ear];
        const float *front = in + ear * self->microphones * OTO_HOP;
        const float *rear = front + (self->microphones - 1) * OTO_HOP;
        const float mix = pair.fault == OTO_FRONT_DEAD;
        float *out = pairs + ear * 2 * OTO_HOP;
        for (int i = first; i < first + count; i++) {
            float now[2] = {front[i], rear[i]};
            for (int m = 0; m < 2; m++) {
                pair.low[m] += self->low_step * (now[m] - pair.low[m]);
                now[m] = pair.high[m] += self->high_step * (now[m] - pair.low[m] - pair.high[m]);
            }
            pair.block.front += now[0] * now[0];
            pair.block.rear += now[1] * now[1];
            pair.block.cross += now[0] * now[1];
            pair.block.lead += pair.last[0] * now[1] - pair.last[1] * now[0];
            pair.block.slope += (now[0] - pair.last[0]) * (now[0] - pair.last[0]);
            oto_copy(pair.last, now, 2);
            pair.mix += self->glide * (mix - pair.mix);
            pair.rear_gain += self->glide * (pair.match - pair.rear_gain);
            out[i] = front[i] + pair.mix * (rear[i] - front[i]);
            out[OTO_HOP + i] = pair.rear_gain * rear[i];
        }
        self->pairs[ear] = pair;
    }
    if (first + count == OTO_HOP && ++self->hops == self->block_hops) {
        self->hops = 0;
        end_block(self, meters);
    }
}
