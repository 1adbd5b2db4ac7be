#include "chain.h"

#include <stdatomic.h>

#include "safety/gain.h"

static const double RISE_DB_PER_S = 60, GLIDE_S = 0.02, BYPASS_FADE_S = 0.005;
static const float ABSURD = 1e15f;

typedef float hop[OTO_HOP];

typedef struct {
    float *samples; /* [length][channels] */
    int length, at;
} delay_line;

typedef struct {
    oto_slot_settings settings; /* with the parameters at which the glide ends */
    float glide_from[OTO_MAX_PARAMETERS];
    int glide_left;

    int bypassed; /* samples since the stage failed, counted from 1 until the fade has ended */
    float last[OTO_MAX_CHANNELS]; /* its last good output */
    delay_line bypass;
} slot;

struct oto_chain {
    int ears, microphones, latency, stages, glide, bypass_fade;
    float wanted[OTO_MAX_EARS], fall, rise;
    oto_ramp volume[OTO_MAX_EARS];
    delay_line alignment;
    atomic_bool retired;
    slot slots[];
};

oto_chain *oto_chain_create(const oto_chain_settings *settings) {
    int spare = settings->latency, width = settings->microphones;
    if (settings->stages < 0 || settings->stages > OTO_MAX_STAGES)
        return NULL;
    for (int index = 0; index < settings->stages; index++) {
        const oto_slot_settings *next = &settings->slots[index];
        spare -= next->latency;
        if (next->inputs < 1 || next->inputs > width || next->outputs < 1 ||
            next->outputs > OTO_MAX_MICROPHONES || next->latency < 0 || spare < 0)
            return NULL;
        width = next->outputs;
    }
    const size_t floats = (size_t)settings->latency * OTO_MAX_CHANNELS;
    oto_chain *chain = oto_allocate(sizeof *chain + (size_t)settings->stages * sizeof(slot) +
                                    floats * sizeof(float));
    if (!chain)
        return NULL;
    const double hop_s = (double)OTO_HOP / settings->rate_hz;
    chain->ears = settings->ears;
    chain->microphones = settings->microphones;
    chain->latency = settings->latency;
    chain->stages = settings->stages;
    chain->glide = (int)(GLIDE_S * settings->rate_hz);
    chain->bypass_fade = (int)(BYPASS_FADE_S * settings->rate_hz);
    chain->fall = oto_from_db(-OTO_FALL_DB_PER_S * hop_s);
    chain->rise = oto_from_db(RISE_DB_PER_S * hop_s);
    atomic_init(&chain->retired, false);
    for (int ear = 0; ear < settings->ears; ear++)
        chain->wanted[ear] = chain->volume[ear].to = settings->gain[ear];
    float *memory = (float *)(chain->slots + settings->stages);
    for (int index = 0; index < settings->stages; index++) {
        chain->slots[index].settings = settings->slots[index];
        oto_copy(chain->slots[index].glide_from, settings->slots[index].parameters,
                 OTO_MAX_PARAMETERS);
        chain->slots[index].bypass = (delay_line){memory, settings->slots[index].latency, 0};
        memory += settings->slots[index].latency * OTO_MAX_CHANNELS;
    }
    chain->alignment = (delay_line){memory, spare, 0};
    return chain;
}

void oto_chain_retire(oto_chain *chain) { atomic_store(&chain->retired, true); }
bool oto_chain_retired(const oto_chain *chain) {
    return atomic_load((atomic_bool *)&chain->retired);
}

static float gliding_value(const oto_chain *chain, const slot *slot, int parameter) {
    const float end = slot->settings.parameters[parameter];
    return end +
           (slot->glide_from[parameter] - end) * (float)slot->glide_left / (float)chain->glide;
}

void oto_chain_apply(oto_chain *chain, const oto_command *command) {
    if (command->kind == OTO_SET_GAIN) {
        chain->wanted[command->ear] = oto_clamp((float)command->value, 1e-6f, 1e6f);
        return;
    }
    slot *slot = &chain->slots[command->slot];
    if (command->kind == OTO_SET_PEAK_GAIN) {
        slot->settings.peak_gain[command->ear] = (float)command->value;
    } else if (command->kind == OTO_RETUNE_STAGE) {
        slot->settings.stage->retune(slot->settings.stage, command->like);
    } else {
        for (int parameter = 0; parameter < OTO_MAX_PARAMETERS; parameter++)
            slot->glide_from[parameter] = gliding_value(chain, slot, parameter);
        slot->settings.parameters[command->parameter] = (float)command->value;
        slot->glide_left = chain->glide;
    }
}

void oto_chain_begin_hop(oto_chain *chain, const bool *audible) {
    for (int ear = 0; ear < chain->ears; ear++) {
        const float was = chain->volume[ear].to, wanted = chain->wanted[ear];
        chain->volume[ear] = (oto_ramp){
            was, audible[ear] ? oto_clamp(wanted, was * chain->fall, was * chain->rise) : wanted};
    }
}

static void delay(delay_line *line, hop *signal, int channels, int first, int end) {
    for (int i = first; i < end && line->length; i++) {
        float *stored = line->samples + line->at * channels;
        for (int channel = 0; channel < channels; channel++) {
            const float oldest = stored[channel];
            stored[channel] = signal[channel][i];
            signal[channel][i] = oldest;
        }
        line->at = line->at + 1 < line->length ? line->at + 1 : 0;
    }
}

/* Returns the first sample that the stage spoiled, or `end`. */
static int run_stage(const oto_chain *chain, slot *slot, hop *in, hop *out, int first, int end) {
    oto_stage *stage = slot->settings.stage;
    const int channels = chain->ears * slot->settings.outputs;
    for (int channel = 0; channel < channels; channel++)
        for (int i = 0; i < OTO_HOP; i++)
            out[channel][i] = NAN; /* so that it shows where a stage gave up */
    int at = first;
    for (; at < end && slot->glide_left; at++) {
        slot->glide_left--;
        for (int parameter = 0; parameter < OTO_MAX_PARAMETERS; parameter++)
            if (slot->glide_from[parameter] != slot->settings.parameters[parameter])
                stage->set(stage, parameter, gliding_value(chain, slot, parameter));
        stage->process(stage, *in, *out, at, 1);
    }
    if (at < end)
        stage->process(stage, *in, *out, at, end - at);

    int good = end;
    for (int channel = 0; channel < channels; channel++) {
        int spoiled = 0;
        for (int i = first; i < end; i++)
            spoiled |= !(fabsf(out[channel][i]) < ABSURD);
        for (int i = first; spoiled && i < good; i++)
            if (!(fabsf(out[channel][i]) < ABSURD))
                good = i;
    }
    for (int channel = 0; channel < channels && good > first; channel++)
        slot->last[channel] = out[channel][good - 1];
    return good;
}

/* The last good sample dies away as the input fades in, as late as before and never louder. */
static void bypass(const oto_chain *chain, slot *slot, hop *in, hop *out, int first, int end) {
    const oto_slot_settings *settings = &slot->settings;
    const int channels = chain->ears * settings->outputs;
    for (int channel = 0; channel < channels; channel++) {
        const int ear = channel / settings->outputs;
        const int source =
            ear * settings->inputs + oto_min_int(channel % settings->outputs, settings->inputs - 1);
        for (int i = first; i < end; i++)
            out[channel][i] = in[source][i] * oto_min(settings->peak_gain[ear], 1);
    }
    delay(&slot->bypass, out, channels, first, end);
    const float step = 1 / (float)chain->bypass_fade;
    for (int i = first; i < end && slot->bypassed < settings->latency + chain->bypass_fade; i++) {
        const float fading = 1 - oto_ease((float)++slot->bypassed * step);
        const float rising = oto_ease((float)(slot->bypassed - settings->latency) * step);
        for (int channel = 0; channel < channels; channel++)
            out[channel][i] = fading * slot->last[channel] + rising * out[channel][i];
    }
}

/* Keeps each ear's first `kept` of `width` channels. */
static void narrow(const oto_chain *chain, hop *signal, int width, int kept) {
    if (chain->ears == 2 && kept < width)
        memmove(signal + kept, signal + width, (size_t)kept * sizeof *signal);
}

void oto_chain_process(oto_chain *chain, const float *const *in, float *out, int first, int count) {
    hop buffers[2][OTO_MAX_CHANNELS];
    hop *signal = chain->stages ? buffers[0] : (hop *)out;
    const int end = first + count;
    int width = chain->stages ? chain->slots[0].settings.inputs : 1;
    for (int ear = 0; ear < chain->ears; ear++)
        for (int channel = 0; channel < width; channel++)
            oto_ramp_apply(chain->volume[ear], in[ear * chain->microphones + channel],
                           signal[ear * width + channel], first, end);

    for (int index = 0; index < chain->stages; index++) {
        slot *slot = &chain->slots[index];
        hop *next = buffers[(index + 1) % 2];
        narrow(chain, signal, width, slot->settings.inputs);
        const bool failed = slot->bypassed || (first == 0 && slot->settings.stage->failed);
        const int good = failed ? first : run_stage(chain, slot, signal, next, first, end);
        if (good < end) {
            slot->settings.stage->failed = true;
            bypass(chain, slot, signal, next, good, end);
        }
        signal = next;
        width = slot->settings.outputs;
    }
    for (int ear = 0; ear < chain->ears && chain->stages; ear++)
        oto_copy(out + ear * OTO_HOP + first, signal[ear * width] + first, count);
    delay(&chain->alignment, (hop *)out, chain->ears, first, end);
}

oto_chain_view oto_chain_view_of(const oto_chain *chain, int ear) {
    oto_chain_view view = {
        .volume = chain->volume[ear].to, .stage_gain = 1, .latency = chain->latency};
    for (int index = 0; index < chain->stages; index++) {
        const oto_slot_settings *settings = &chain->slots[index].settings;
        const oto_stage *stage = settings->stage;
        if (chain->slots[index].bypassed) {
            view.stage_gain *= oto_min(settings->peak_gain[ear], 1);
            continue;
        }
        view.stage_gain *= oto_max(stage->peak_gain[ear], settings->peak_gain[ear]);
        view.squeeze_db += oto_max(stage->squeeze_db[ear], 0);
        view.limiting |= stage->limiting[ear];
    }
    return view;
}
