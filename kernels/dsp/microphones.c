#include "microphones.h"

static const double LOW_HZ = 200, HIGH_HZ = 600, BLOCK_S = 0.05, GLIDE_S = 0.02, APART_S = 55e-6;
/* Shares kept from block to block. */
static const float LEVEL_MEMORY = 0.98f, LOUDEST_MEMORY = 0.97f;
/* Ratios of energy. */
static const float TELLING = 1e-3f, DEAD = 0.02f, EAR_DEAD = 3e-4f, UNEQUAL = 0.25f;
static const float TINY = 1e-30f;
enum { CONFIRMING = 3, CLEARING = 20, FEWEST = 30, MOST = 200 }; /* blocks */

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

static float add_moments(oto_moments *m, float x, float y) {
    m->count = oto_min(m->count + 1, MOST);
    const float step = 1 / m->count, dx = x - m->x, dy = y - m->y;
    m->x += step * dx, m->y += step * dy;
    m->xx = (1 - step) * (m->xx + step * dx * dx);
    m->yy = (1 - step) * (m->yy + step * dy * dy);
    m->xy = (1 - step) * (m->xy + step * dx * dy);
    return step;
}

/* Whether the two vary, and against each other, with a correlation below −`least`. */
static bool opposed(const oto_moments *m, float least) {
    return m->count >= FEWEST && m->xy < -least * sqrtf((m->xx + 0.02f) * (m->yy + 0.02f));
}

/* Sound that moves forward for one pair moves backward for a swapped one. Talkers are mostly
 * ahead, which is the only clue to which of the two that is, or to all pairs being swapped. */
static oto_fault facing(const oto_microphones *self, const oto_pair *pair) {
    const float ease = pair->fault >= OTO_SWAPPED ? 2 : 1;
    if (opposed(&self->sides, 0.3f / ease)) {
        const bool named =
            self->pairs[0].fault == OTO_SWAPPED || self->pairs[1].fault == OTO_SWAPPED;
        const bool likelier = (self->sides.x < self->sides.y) == (pair == self->pairs);
        return (named ? pair->fault == OTO_SWAPPED : likelier) ? OTO_SWAPPED : OTO_SOUND;
    }
    const bool only_behind =
        self->talk.count >= 3 * FEWEST && self->ahead < 0.12f * ease * self->behind;
    return only_behind && opposed(&self->talk, 0.4f / ease) ? OTO_BACKWARD : OTO_SOUND;
}

static void locate(oto_microphones *self, float energy) {
    const float left = side(self, &self->pairs[0]),
                right = side(self, &self->pairs[self->ears - 1]);
    add_moments(&self->sides, left, right);
    if (!self->in_noise)
        return;
    const float from = (left + right) / 2, step = add_moments(&self->talk, from, logf(energy));
    self->ahead += step * ((from > 0.4f) - self->ahead);
    self->behind += step * ((from < -0.4f) - self->behind);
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
    if (fabsf(alike) < 0.5f) /* only hiss, or wind */
        return pair->fault == OTO_EAR_DEAD ? OTO_SOUND : pair->fault;
    return alike < 0 ? OTO_INVERTED : facing(self, pair);
}

static void blend(float *mean, float news, float memory) { *mean = news + memory * (*mean - news); }

static void judge(const oto_microphones *self, oto_pair *pair, float other) {
    const oto_fault suspected = suspect(self, pair, other);
    pair->suspicions =
        suspected == pair->suspected ? oto_min_int(pair->suspicions + 1, CLEARING) : 1;
    pair->suspected = suspected;
    if (pair->suspicions >= (suspected == OTO_SOUND ? CLEARING : CONFIRMING))
        pair->fault = suspected;
    blend(&pair->usual, suspected == OTO_FRONT_DEAD ? pair->block.rear : pair->block.front,
          LEVEL_MEMORY);
    if (suspected != OTO_SOUND && suspected < OTO_SWAPPED)
        return;
    blend(&pair->usual_front, pair->block.front, LEVEL_MEMORY);
    blend(&pair->usual_rear, pair->block.rear, LEVEL_MEMORY);
    pair->match =
        oto_clamp(sqrtf((pair->usual_front + TINY) / (pair->usual_rear + TINY)), 0.1f, 10);
}

/* A head's shadow makes up to 3 dB of difference. More comes from the ears' gains. */
static float balance(const oto_pair *left, const oto_pair *right) {
    const float db = 10 * log10f((left->usual + TINY) / (right->usual + TINY));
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
        locate(self, energy);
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
