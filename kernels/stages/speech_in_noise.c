/* A beam that a network steers in each band. Around the network, and whatever it does, this file
 * bounds the gain from above and below, and stands aside for a lone talker or a faulty rig. */
#include "../dsp/microphones.h"
#include "network.h"

enum { STRENGTH, WIDTH_DEG };
enum { ENGAGED = OTO_MICROPHONE_METERS, REDUCTION_DB };
enum { HOPS_PER_S = 16000 / OTO_BANK_HOP };

static const float USUAL_DEG = 70, DEG_PER_UNIT = 50;
static const float CEILING = 2, FLOOR = 0.02f; /* of a bin's power: +3 dB, −17 dB */
static const float LIFT = 12; /* the most by which a beam is raised toward the floor */
static const float PEAK_MEMORY = 0.8f, POWER_STEP = 1 / (0.4f * HOPS_PER_S);
static const float ODDS_STEP = 2 / (2.f * HOPS_PER_S), ENGAGE_ODDS = 0.7f, RELEASE_ODDS = -0.7f;
static const float HEAVIEST = 30, RISE = 1 / (0.6f * HOPS_PER_S), FALL = 1 / (0.5f * HOPS_PER_S);
static const float SUREST = 5, DOUBT = 0.1f; /* of a lone talker, and the weight of that at first */
static const float SURGE = 2.6f, SURGE_STEP = 2 / (0.04f * HOPS_PER_S); /* 17 dB over the usual */
static const float RETREAT = 1 / (0.02f * HOPS_PER_S);
static const float TINY = 1e-25f;

/* The microphones in use: those of `ears` ears from `first` on. */
typedef struct {
    int first, ears, microphones;
} layout;

typedef struct {
    float peak[OTO_BINS];                                /* of the microphone's power */
    float dry[OTO_BINS], wet[OTO_BINS], cross[OTO_BINS]; /* mean powers, and the mean product */
} bounds;

typedef struct {
    float beam, mic;
} remedy;

typedef struct {
    _Alignas(64) oto_network network;
    bounds bounds[OTO_MAX_EARS];
    oto_microphones microphones;
    layout layout;
    int hop; /* of the engine's, in the network's frame */
    float odds, odds_weight, surge, engaged, balance, heard, played;
    bool noisy, startled;
} state;

typedef struct {
    oto_stage stage;
    oto_stage_setup setup;
    state now;
    _Alignas(64) oto_filter_bank bank;
    _Alignas(64) oto_weights weights[]; /* for [ears][microphones], as far as the rig has them */
} speech_in_noise;

static layout working_layout(const oto_microphones *microphones) {
    layout best = {0, microphones->ears, 2};
    for (int ear = 0; ear < microphones->ears; ear++)
        if (microphones->pairs[ear].fault == OTO_EAR_DEAD)
            best = (layout){1 - ear, 1, 2};
    for (int ear = best.first; ear < best.first + best.ears; ear++)
        if (!oto_has_pair(microphones, ear))
            best.microphones = 1;
    return best;
}

static void start_afresh(speech_in_noise *self, layout next) {
    const int index = (next.ears - 1) * oto_min_int(self->setup.inputs, 2) + next.microphones - 1;
    state *now = &self->now;
    now->layout = next;
    now->noisy = now->startled = false;
    now->surge = 0, now->odds = -3 * DOUBT, now->odds_weight = DOUBT;
    oto_network_start(&now->network, &self->weights[index], self->setup.vector);
}

/* Loud frames count most: a pause changes little. */
static void decide(state *now) {
    const float amplitude = now->network.level * now->network.level;
    const float weight = oto_min(amplitude * amplitude, HEAVIEST);
    now->odds += ODDS_STEP * (weight * oto_clamp(now->network.odds, -SUREST, 3) - now->odds);
    now->odds_weight += ODDS_STEP * (weight - now->odds_weight);
    now->noisy = now->odds > (now->noisy ? RELEASE_ODDS : ENGAGE_ODDS) * now->odds_weight;
    /* What is far louder than all before, as a voice in a quiet room, is judged afresh. */
    now->surge += SURGE_STEP * (now->network.level - now->surge);
    now->startled |= now->noisy && now->surge > SURGE;
    now->microphones.in_noise = now->noisy;
}

static void scale(oto_spectrum *spectrum, float gain) {
    for (int k = 0; k < OTO_BINS; k++) {
        spectrum->real[k] *= gain;
        spectrum->imag[k] *= gain;
    }
}

/* The mix that brings a beam up to the floor, from its power and its product with the microphone,
 * both over the microphone's power. Lifting the beam keeps its clarity, so that comes first. */
static remedy for_floor(float wet, float cross) {
    const float lift = sqrtf(oto_clamp(FLOOR / (wet + TINY), 1, LIFT * LIFT));
    wet *= lift * lift, cross *= lift;
    const float a = 1 + wet - 2 * cross, b = cross - wet;
    const float root = (sqrtf(b * b + a * (FLOOR - wet)) - b) / a;
    const float share = wet < FLOOR ? oto_clamp(root, 0, 1) : 0;
    return (remedy){lift * (1 - share), share};
}

/* Mixes in `share` of the microphone. Then each bin's mean power is kept above the floor, and its
 * present power under the ceiling. */
static void bound_bins(bounds *restrict mean, oto_spectrum *restrict beam, const oto_spectrum *mic,
                       float share) {
    for (int k = 0; k < OTO_BINS; k++) {
        const float xr = mic->real[k], xi = mic->imag[k], power = xr * xr + xi * xi;
        float yr = beam->real[k] + share * (xr - beam->real[k]);
        float yi = beam->imag[k] + share * (xi - beam->imag[k]);
        mean->dry[k] += POWER_STEP * (power - mean->dry[k]);
        mean->wet[k] += POWER_STEP * (yr * yr + yi * yi - mean->wet[k]);
        mean->cross[k] += POWER_STEP * (xr * yr + xi * yi - mean->cross[k]);
        const float over = 1 / (mean->dry[k] + TINY);
        const remedy fix = for_floor(mean->wet[k] * over, mean->cross[k] * over);
        yr = fix.beam * yr + fix.mic * xr, yi = fix.beam * yi + fix.mic * xi;
        mean->peak[k] = oto_max(power, PEAK_MEMORY * mean->peak[k]);
        const float held = sqrtf(oto_min(CEILING * mean->peak[k] / (yr * yr + yi * yi + TINY), 1));
        beam->real[k] = held * yr, beam->imag[k] = held * yi;
    }
}

/* The same floor for all bins together, at once, so that noise does not vanish in the pauses. */
static void bound_whole(const oto_vector *vector, oto_spectrum *beam, const oto_spectrum *mic) {
    const float *x = (const float *)mic;
    float *y = (float *)beam;
    const float over = 1 / (vector->dot(x, x, 2 * OTO_BINS) + TINY);
    const remedy fix =
        for_floor(over * vector->dot(y, y, 2 * OTO_BINS), over * vector->dot(x, y, 2 * OTO_BINS));
    scale(beam, fix.beam);
    vector->add_scaled(y, x, fix.mic, 2 * OTO_BINS);
}

static void meter(speech_in_noise *self, const oto_spectrum *mic, const oto_spectrum *beam) {
    state *now = &self->now;
    const float *x = (const float *)mic, *y = (const float *)beam;
    now->heard += POWER_STEP * (self->setup.vector->dot(x, x, 2 * OTO_BINS) - now->heard);
    now->played += POWER_STEP * (self->setup.vector->dot(y, y, 2 * OTO_BINS) - now->played);
    self->stage.meters[ENGAGED] = now->engaged;
    self->stage.meters[REDUCTION_DB] = 10 * log10f((now->heard + TINY) / (now->played + TINY));
}

static void filter(speech_in_noise *self, bool steers) {
    state *now = &self->now;
    const layout wanted = working_layout(&now->microphones);
    const bool stale = now->startled || memcmp(&wanted, &now->layout, sizeof wanted) != 0;
    if (stale && steers && now->engaged == 0)
        start_afresh(self, wanted);
    now->engaged = oto_clamp(now->engaged + (stale ? -RETREAT : now->noisy ? RISE : -FALL), 0, 1);

    const layout used = now->layout;
    oto_spectrum mics[OTO_MAX_EARS][2], fronts[OTO_MAX_EARS], beams[OTO_MAX_EARS];
    oto_bank_analyse(&self->bank, *mics);
    for (int ear = 0; ear < self->setup.ears; ear++)
        beams[ear] = fronts[ear] = mics[ear][0];
    now->balance += 10 * POWER_STEP * (now->microphones.balance - now->balance);
    for (int m = 0; m < 2 && used.ears == 2; m++)
        scale(&mics[1][m], now->balance);
    oto_network_hear(&now->network, mics[used.first], used.ears);
    if (steers) {
        const float width = (self->setup.parameters[WIDTH_DEG] - USUAL_DEG) / DEG_PER_UNIT;
        oto_network_steer(&now->network, width);
        decide(now);
    }
    /* Squared, so that the noise falls about evenly in dB. */
    const float rest = 1 - self->setup.parameters[STRENGTH] * now->engaged;
    for (int index = 0; index < used.ears; index++) {
        const int ear = used.first + index;
        oto_network_beam(&now->network, index, &beams[ear]);
        if (index == 1)
            scale(&beams[ear], 1 / now->balance);
        bound_whole(self->setup.vector, &beams[ear], &fronts[ear]);
        bound_bins(&now->bounds[ear], &beams[ear], &fronts[ear], rest * rest);
    }
    meter(self, mics[used.first], &beams[used.first]);
    oto_bank_synthesise(&self->bank, beams);
}

/* Of the four hops in a frame, the filter bank takes two, and the others share the network. */
static void process(oto_stage *stage, const float *in, float *out, int first, int count) {
    speech_in_noise *self = (speech_in_noise *)stage;
    state *now = &self->now;
    float pairs[OTO_MAX_EARS * 2 * OTO_HOP];
    oto_microphones_process(&now->microphones, in, pairs, first, count, stage->meters);
    const bool due = oto_bank_exchange(&self->bank, pairs, out, first, count);
    if (first + count < OTO_HOP)
        return;
    if (due)
        filter(self, now->hop == 1);
    else if (now->hop == 2)
        oto_network_prepare_narrow(&now->network);
    else
        oto_network_prepare_wide(&now->network);
    now->hop = (now->hop + 1) % 4;
}

static void set(oto_stage *stage, int parameter, float value) {
    ((speech_in_noise *)stage)->setup.parameters[parameter] = value;
}

static void reset(oto_stage *stage) {
    speech_in_noise *self = (speech_in_noise *)stage;
    const oto_stage_setup *setup = &self->setup;
    memset(&self->now, 0, sizeof self->now);
    self->now.balance = 1;
    oto_bank_reset(&self->bank);
    oto_microphones_init(&self->now.microphones, setup->rate_hz, setup->ears, setup->inputs);
    start_afresh(self, working_layout(&self->now.microphones));
}

oto_stage *oto_speech_in_noise_create(const oto_stage_setup *setup) {
    const size_t bytes =
        (size_t)(setup->ears * oto_min_int(setup->inputs, 2)) * sizeof(oto_weights);
    if (bytes != (size_t)setup->table_length * sizeof(float))
        return NULL;
    speech_in_noise *self = oto_allocate(sizeof *self + bytes);
    if (!self)
        return NULL;
    self->stage = (oto_stage){.process = process, .set = set, .reset = reset};
    self->setup = *setup;
    memcpy(self->weights, setup->table, bytes); /* to align them */
    oto_bank_init(&self->bank, setup->vector, 2 * setup->ears, setup->ears);
    reset(&self->stage);
    return &self->stage;
}
