/* The adaptive differential microphone (Elko and Pong, 1995). A forward cardioid, less a share of
 * the backward one, has a null that the share moves from behind to the side. Here each of a few
 * bands has its own share, and the front microphone takes over whenever it is the quieter. */
#include "../dsp/microphones.h"

enum { SPACING_MM };
enum { TAPS = 6, CENTRE = 2, PAST = 32, BANDS = 4 }; /* the latency is CENTRE + 1 */

static const double EDGES_HZ[BANDS - 1] = {600, 1500, 3500}, LOWEST_HZ = 100;
static const double ADAPT_S = 0.03, POWER_S = 0.03;
static const float SOUND_MM_S = 343e3f, DETOUR = 1.25f; /* sound goes round the head */
static const float CEILING = 2, TINY = 1e-25f;

typedef struct {
    float past[2][2 * PAST]; /* each sample twice, so that any stretch lies in one piece */
    float cardioids[2][2], equalised[2], below[BANDS - 1];
    float shares[BANDS], gradients[BANDS], powers[BANDS];
    float front_power, beam_power, mix;
} ear_state;

typedef struct {
    oto_stage stage;
    oto_microphones microphones;
    ear_state ears[OTO_MAX_EARS];
    int rate_hz, at, whole; /* the time between the microphones is `whole` and a fraction */
    float fraction[TAPS], gain, lift, leak, edges[BANDS - 1], adapt_step, power_step;
} directional;

static void set(oto_stage *stage, int parameter, float spacing_mm) {
    (void)parameter;
    directional *self = (directional *)stage;
    const float apart = DETOUR * spacing_mm / SOUND_MM_S * (float)self->rate_hz;
    self->whole = (int)apart;
    for (int tap = 0; tap < TAPS; tap++) { /* Lagrange's interpolation */
        self->fraction[tap] = 1;
        for (int other = 0; other < TAPS; other++)
            if (other != tap)
                self->fraction[tap] *=
                    (apart - (float)(self->whole - CENTRE + other)) / (float)(tap - other);
    }
    self->gain = (1 + self->leak) / (4 * apart);
    self->lift = oto_clamp((apart * apart - 0.25f) / 5, 0, 0.15f);
}

/* Microphone m less the other, delayed; then made flat for sound from its own side. */
static float cardioid(const directional *self, ear_state *ear, int m, int at) {
    float raw = ear->past[m][at + CENTRE];
    for (int tap = 0; tap < TAPS; tap++)
        raw -= self->fraction[tap] * ear->past[1 - m][at + self->whole + tap];
    float *before = ear->cardioids[m];
    const float lifted = before[0] + self->lift * (2 * before[0] - raw - before[1]);
    before[1] = before[0], before[0] = raw;
    return ear->equalised[m] = self->leak * ear->equalised[m] + self->gain * lifted;
}

static float beam(const directional *self, ear_state *ear, int at) {
    float out = cardioid(self, ear, 0, at), rest = cardioid(self, ear, 1, at), bands[BANDS];
    for (int b = 0; b < BANDS - 1; b++) {
        bands[b] = ear->below[b] += self->edges[b] * (rest - ear->below[b]);
        rest -= bands[b];
    }
    bands[BANDS - 1] = rest;
    for (int b = 0; b < BANDS; b++)
        out -= ear->shares[b] * bands[b];
    for (int b = 0; b < BANDS; b++) {
        ear->gradients[b] += out * bands[b];
        ear->powers[b] += self->power_step * (bands[b] * bands[b] - ear->powers[b]);
    }
    return out;
}

static void adapt(const directional *self, ear_state *ear) {
    for (int b = 0; b < BANDS; b++) {
        const float step = self->adapt_step / (ear->powers[b] + 0.05f * ear->beam_power + TINY);
        ear->shares[b] = oto_clamp(ear->shares[b] + step * ear->gradients[b], 0, 1);
        ear->gradients[b] = 0;
    }
}

static void process(oto_stage *stage, const float *in, float *out, int first, int count) {
    directional *self = (directional *)stage;
    const oto_microphones *microphones = &self->microphones;
    const bool paired[] = {oto_has_pair(microphones, 0), oto_has_pair(microphones, 1)};
    float pairs[OTO_MAX_EARS][2][OTO_HOP];
    oto_microphones_process(&self->microphones, in, (float *)pairs, first, count, stage->meters);
    for (int i = first; i < first + count; i++) {
        const int at = self->at = (self->at + PAST - 1) % PAST;
        for (int index = 0; index < microphones->ears; index++) {
            ear_state *ear = &self->ears[index];
            for (int m = 0; m < 2; m++)
                ear->past[m][at] = ear->past[m][at + PAST] = pairs[index][m][i];
            const float front = ear->past[0][at + CENTRE + 1], formed = beam(self, ear, at);
            ear->front_power += self->power_step * (front * front - ear->front_power);
            ear->beam_power += self->power_step * (formed * formed - ear->beam_power);
            /* Wind, hiss and feedback differ between the microphones, so the beam raises them. */
            const bool useful = paired[index] && ear->beam_power < CEILING * ear->front_power;
            ear->mix += (useful ? 1 : 10) * self->power_step * ((float)useful - ear->mix);
            out[index * OTO_HOP + i] = front + ear->mix * (formed - front);
            if (i == OTO_HOP - 1)
                adapt(self, ear);
        }
    }
}

static void reset(oto_stage *stage) {
    directional *self = (directional *)stage;
    memset(self->ears, 0, sizeof self->ears);
    oto_microphones_init(&self->microphones, self->rate_hz, self->microphones.ears,
                         self->microphones.microphones);
}

oto_stage *oto_directional_create(const oto_stage_setup *setup) {
    directional *self = oto_allocate(sizeof *self);
    if (!self)
        return NULL;
    const double rate_hz = self->rate_hz = setup->rate_hz;
    self->stage = (oto_stage){.process = process, .set = set, .reset = reset};
    self->leak = (float)exp(-2 * OTO_PI * LOWEST_HZ / rate_hz);
    for (int b = 0; b < BANDS - 1; b++)
        self->edges[b] = (float)(1 - exp(-2 * OTO_PI * EDGES_HZ[b] / rate_hz));
    self->adapt_step = (float)(1 / (ADAPT_S * rate_hz));
    self->power_step = (float)(1 / (POWER_S * rate_hz));
    oto_microphones_init(&self->microphones, setup->rate_hz, setup->ears, setup->inputs);
    set(&self->stage, SPACING_MM, setup->parameters[SPACING_MM]);
    return &self->stage;
}
