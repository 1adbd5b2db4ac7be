/* Device frames are converted to the engine's rate, processed and converted back within the same
 * callback: an engine sample is made as soon as its moment has passed, so no block is buffered. */
#include "../include/live.h"
#include "../dsp/denormals.h"
#include "../dsp/ring.h"
#include "../vector/vector.h"
#include "clock.h"
#include "history.h"

enum { CHUNK = 64 };                  /* device frames converted at a time */
enum { PORTAUDIO_XRUN_FLAGS = 0x0f }; /* under- and overflow, of input and of output */
enum { XRUNS_APART_MS = 20 };         /* a late callback and the host's report of it are one xrun */
static const float FULL_SCALE = 0.999f, LOUDEST_INPUT = 64;

typedef struct {
    double input_s, now_s, output_s;
} portaudio_times;

typedef _Atomic int64_t shared;

struct oto_live {
    oto_live_settings settings;
    oto_history input[OTO_MAX_CHANNELS], output[OTO_MAX_EARS];
    int64_t frame, sample;
    oto_live_hop hop; /* being filled; its later samples are still those of the hop before */
    float dc[OTO_MAX_CHANNELS], dc_step;
    int64_t zeros[OTO_MAX_CHANNELS];
    bool disturbed;
    int64_t due_ns; /* when the next callback should come */
    double period_began_s;
    int64_t periods, next_xrun_frame;
    int64_t last_beats, unattended_samples;
    oto_ring hops;
    shared beats, fine_delay, slack_ns;
    shared callbacks, frames, xruns, clipped, silent, block_frames, period_frames, worst_ns;
    shared loads[OTO_LOAD_BINS];
};

static int64_t get(shared *value) { return atomic_load_explicit(value, memory_order_relaxed); }
static void set(shared *value, int64_t to) {
    atomic_store_explicit(value, to, memory_order_relaxed);
}
static void add(shared *value, int64_t more) { set(value, get(value) + more); } /* one writer */
static void raise_to(shared *value, int64_t to) { set(value, to > get(value) ? to : get(value)); }

oto_live *oto_live_create(const oto_live_settings *settings) {
    const int outward_taps = oto_max_int(settings->outward[0].taps, settings->outward[1].taps);
    if (settings->inward.taps > OTO_MAX_CONVERTER_TAPS || outward_taps > OTO_MAX_CONVERTER_TAPS ||
        !(settings->ceiling <= 1))
        return NULL;
    const int chunk_samples = CHUNK * settings->frame_ticks / settings->sample_ticks + 4;
    const int input_size = oto_history_size(settings->inward.taps + CHUNK);
    const int output_size = oto_history_size(outward_taps + chunk_samples);
    const size_t hops = (size_t)settings->recorded_hops;
    const size_t floats =
        (size_t)(2 * (input_size * settings->channels + output_size * settings->ears));
    oto_live *live =
        oto_allocate(sizeof *live + hops * sizeof(oto_live_hop) + floats * sizeof(float));
    if (!live)
        return NULL;
    live->settings = *settings;
    live->dc_step = (float)(2 * OTO_PI * settings->dc_hz / settings->rate_hz);
    set(&live->slack_ns, INT64_MAX);
    oto_live_hop *queue = (oto_live_hop *)(live + 1);
    oto_ring_init(&live->hops, queue, sizeof *queue, hops);
    float *spare = (float *)(queue + hops);
    for (int channel = 0; channel < settings->channels; channel++, spare += 2 * input_size)
        live->input[channel] = (oto_history){spare, input_size, 0};
    for (int ear = 0; ear < settings->ears; ear++, spare += 2 * output_size)
        live->output[ear] = (oto_history){spare, output_size, 0};
    return live;
}

/* The filtered signal at `tick`, which is above -period. */
static float convert(const oto_live *live, const oto_phases *phases, const oto_history *signal,
                     int period, int64_t tick) {
    const int64_t last = (tick + period) / period - 1;
    return live->settings.vector->dot(phases->table + (tick - last * period) * phases->taps,
                                      oto_history_window(signal, last, phases->taps), phases->taps);
}

static void take_input(oto_live *live, const float *input, int frames) {
    const oto_live_settings *settings = &live->settings;
    int64_t clipped = 0, silent = 0;
    for (int channel = 0; channel < settings->channels; channel++) {
        for (int i = 0; i < frames; i++) {
            float x = input ? input[i * settings->input_channels + settings->inputs[channel]] : 0;
            clipped += fabsf(x) >= FULL_SCALE;
            live->zeros[channel] = x == 0 ? live->zeros[channel] + 1 : 0;
            oto_history_push(&live->input[channel], fabsf(x) <= LOUDEST_INPUT ? x : 0);
        }
        silent = live->zeros[channel] > silent ? live->zeros[channel] : silent;
    }
    add(&live->clipped, clipped);
    set(&live->silent, silent);
}

static void begin_hop(oto_live *live) {
    const oto_live_settings *settings = &live->settings;
    const int64_t beats = get(&live->beats);
    live->unattended_samples = beats == live->last_beats ? live->unattended_samples + OTO_HOP : 0;
    live->last_beats = beats;
    bool unattended = (float)live->unattended_samples > settings->watchdog_s * settings->rate_hz;

    live->hop.sample = live->sample;
    live->hop.alert = unattended && !oto_engine_held(settings->engine) ? OTO_BRAKE_HOLD
                      : live->disturbed                                ? OTO_BRAKE_JUDGE
                                                                       : 0;
    live->disturbed = false;
    if (live->hop.alert)
        oto_engine_brake(settings->engine, (oto_brake_mode)live->hop.alert);
}

/* If the queue is full the hop is dropped, which the reader sees from the next one's sample. */
static void end_hop(oto_live *live) {
    for (int ear = 0; ear < live->settings.ears; ear++)
        oto_engine_status(live->settings.engine, ear, &live->hop.status[ear]);
    live->hop.held = oto_engine_held(live->settings.engine);
    oto_ring_write(&live->hops, &live->hop, 1);
}

/* The DC is found in the cancelled signal, not in the microphone's. That keeps the blocker's long
 * tail out of the feedback path, where no canceller could model it. */
static void run_engine(oto_live *live, int first, int count) {
    const oto_live_settings *settings = &live->settings;
    oto_live_hop *hop = &live->hop;
    const int ears = settings->ears, channels = settings->channels;
    float *microphone = hop->microphone + first * channels;
    float *cancelled = hop->cancelled + first * channels, *receiver = hop->receiver + first * ears;
    for (int i = 0; i < count; i++)
        for (int channel = 0; channel < channels; channel++) {
            float x = convert(live, &settings->inward, &live->input[channel], settings->frame_ticks,
                              (live->sample + i) * settings->sample_ticks);
            live->dc[channel] += live->dc_step * cancelled[i * channels + channel];
            microphone[i * channels + channel] =
                settings->input_trims[channel] * x - live->dc[channel];
        }
    oto_engine_process(settings->engine, microphone, receiver, cancelled, (size_t)count);
    for (int i = 0; i < count; i++)
        for (int ear = 0; ear < ears; ear++)
            oto_history_push(&live->output[ear], receiver[i * ears + ear]);
    live->sample += count;
}

static void give_output(oto_live *live, float *output, int frames) {
    const oto_live_settings *settings = &live->settings;
    const int64_t start = live->frame * settings->frame_ticks - get(&live->fine_delay);
    for (int i = 0; i < frames; i++)
        for (int ear = 0; ear < settings->ears; ear++) {
            float y = convert(live, &settings->outward[ear], &live->output[ear],
                              settings->sample_ticks, start + i * settings->frame_ticks);
            y = isfinite(y) ? oto_clamp(y, -settings->ceiling, settings->ceiling) : 0;
            output[i * settings->output_channels + settings->outputs[ear]] =
                settings->output_trims[ear] * y;
        }
}

static void process_chunk(oto_live *live, const float *input, float *output, int frames) {
    const oto_live_settings *settings = &live->settings;
    take_input(live, input, frames);
    const int64_t end_tick = (live->frame + frames) * settings->frame_ticks;
    const int64_t end = (end_tick + settings->sample_ticks - 1) / settings->sample_ticks;
    while (live->sample < end) {
        const int first = (int)(live->sample % OTO_HOP);
        const int count = oto_min_int(OTO_HOP - first, (int)(end - live->sample));
        if (first == 0)
            begin_hop(live);
        run_engine(live, first, count);
        if (first + count == OTO_HOP)
            end_hop(live);
    }
    give_output(live, output, frames);
    live->frame += frames;
}

/* Lateness counts as an xrun, because WASAPI reports none, ALSA's plugins not all, and JACK's
 * report comes through another thread. PortAudio may cut the host's period into several callbacks,
 * which then come at once and share one time stamp. */
static void notice_xrun(oto_live *live, int64_t began_ns, const portaudio_times *times,
                        unsigned long flags) {
    const int rate_hz = live->settings.device_rate_hz;
    const int64_t frames = get(&live->frames);
    bool late = false;
    if (!times || times->now_s == 0 || times->now_s != live->period_began_s) {
        if (live->periods) {
            set(&live->period_frames, (frames + live->periods / 2) / live->periods);
            const int64_t period_ns = get(&live->period_frames) * 1000000000 / rate_hz;
            const int64_t late_ns = began_ns - live->due_ns;
            late = late_ns > period_ns && late_ns > get(&live->slack_ns);
        }
        live->periods++;
        live->period_began_s = times ? times->now_s : 0;
        live->due_ns = began_ns;
    }
    if (late || (flags & PORTAUDIO_XRUN_FLAGS)) {
        live->disturbed = true;
        if (frames >= live->next_xrun_frame) {
            add(&live->xruns, 1);
            live->next_xrun_frame = frames + rate_hz * XRUNS_APART_MS / 1000;
        }
    }
}

static void account(oto_live *live, int64_t began_ns, unsigned long frames) {
    const int64_t block_ns = (int64_t)frames * 1000000000 / live->settings.device_rate_hz;
    const int64_t took_ns = oto_clock_ns() - began_ns;
    const int64_t bin = took_ns * OTO_LOAD_BINS / (block_ns + 1);
    add(&live->loads[bin < OTO_LOAD_BINS ? bin : OTO_LOAD_BINS - 1], 1);
    add(&live->callbacks, 1);
    add(&live->frames, (int64_t)frames);
    raise_to(&live->block_frames, (int64_t)frames);
    raise_to(&live->worst_ns, took_ns);
    live->due_ns += block_ns;
}

int oto_live_callback(const void *input, void *output, unsigned long frames, const void *times,
                      unsigned long flags, void *state) {
    oto_live *live = state;
    const int64_t began_ns = oto_clock_ns();
    const uint64_t hosts_mode = oto_flush_denormals();
    const size_t inputs = (size_t)live->settings.input_channels;
    const size_t outputs = (size_t)live->settings.output_channels;
    notice_xrun(live, began_ns, times, flags);

    memset(output, 0, frames * outputs * sizeof(float));
    for (size_t done = 0; done < frames; done += CHUNK)
        process_chunk(live, input ? (const float *)input + done * inputs : NULL,
                      (float *)output + done * outputs,
                      frames - done < CHUNK ? (int)(frames - done) : CHUNK);
    oto_restore_denormals(hosts_mode);
    account(live, began_ns, frames);
    return 0;
}

int oto_live_pass_through(const void *input, void *output, unsigned long frames, const void *times,
                          unsigned long flags, void *state) {
    oto_live *live = state;
    const oto_live_settings *settings = &live->settings;
    const int64_t began_ns = oto_clock_ns();
    const float *in = input;
    float *out = output;
    notice_xrun(live, began_ns, times, flags);
    memset(out, 0, frames * (size_t)settings->output_channels * sizeof(float));
    for (int i = 0; in && i < (int)frames; i++)
        out[i * settings->output_channels + settings->outputs[0]] =
            oto_clamp(in[i * settings->input_channels + settings->inputs[0]], -settings->ceiling,
                      settings->ceiling);
    account(live, began_ns, frames);
    return 0;
}

int oto_live_take(oto_live *live, oto_live_hop *hops, int capacity) {
    add(&live->beats, 1);
    const size_t count = oto_ring_peek(&live->hops, hops, (size_t)capacity);
    oto_ring_drop(&live->hops, count);
    return (int)count;
}

void oto_live_set_fine_delay(oto_live *live, int ticks) {
    set(&live->fine_delay, oto_min_int(oto_max_int(ticks, 0), live->settings.sample_ticks - 1));
}

void oto_live_set_slack(oto_live *live, double seconds) {
    set(&live->slack_ns, (int64_t)(fmin(seconds, 1e6) * 1e9));
}

void oto_live_count(oto_live *live, oto_live_counts *counts, int64_t *loads) {
    *counts = (oto_live_counts){.callbacks = get(&live->callbacks),
                                .frames = get(&live->frames),
                                .xruns = get(&live->xruns),
                                .clipped = get(&live->clipped),
                                .silent = get(&live->silent),
                                .block_frames = get(&live->block_frames),
                                .period_frames = get(&live->period_frames),
                                .worst_ns = get(&live->worst_ns)};
    if (!counts->period_frames)
        counts->period_frames = counts->block_frames;
    for (int bin = 0; loads && bin < OTO_LOAD_BINS; bin++)
        loads[bin] = get(&live->loads[bin]);
}
