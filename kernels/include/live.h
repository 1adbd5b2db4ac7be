/* Runs an engine inside a PortAudio callback, at any device rate and block size.
 *
 * The two rates share a grid of ticks: at 48 and 16 kHz a device frame lasts 1 tick and an engine
 * sample 3; at 44.1 and 16 kHz they last 160 and 441. */
#pragma once
#include "otoloop.h"

enum { OTO_LOAD_BINS = 2000, OTO_MAX_CONVERTER_TAPS = 4096 };

/* A polyphase filter, as [tick of the input's period][taps], last tap first; `taps` in hops. */
typedef struct {
    const float *table;
    int taps;
} oto_phases;

typedef struct {
    oto_engine *engine; /* unused so far; it and the tables stay the caller's */
    const oto_vector *vector;
    int ears, channels, rate_hz, device_rate_hz;
    int sample_ticks, frame_ticks;
    oto_phases inward, outward[OTO_MAX_EARS]; /* each ear's holds its equaliser */
    int input_channels, output_channels;
    int inputs[OTO_MAX_CHANNELS], outputs[OTO_MAX_EARS]; /* the device's channels, from 0 */
    float input_trims[OTO_MAX_CHANNELS], output_trims[OTO_MAX_EARS]; /* at most 1 */
    float ceiling;
    float dc_hz;       /* corner of the DC blocker; 0 for none */
    float watchdog_s;  /* without a heartbeat for this long, the brake holds */
    int recorded_hops; /* capacity of the queue to the control thread */
} oto_live_settings;

/* All that the engine saw and did in one hop. The signals are interleaved. */
typedef struct {
    int64_t sample;
    int alert; /* the oto_brake_mode that the callback set before this hop; 0 for none */
    int held;
    oto_status status[OTO_MAX_EARS];
    float microphone[OTO_HOP * OTO_MAX_CHANNELS];
    float cancelled[OTO_HOP * OTO_MAX_CHANNELS];
    float receiver[OTO_HOP * OTO_MAX_EARS];
} oto_live_hop;

typedef struct {
    int64_t callbacks, frames, xruns;
    int64_t clipped;       /* input samples at full scale */
    int64_t silent;        /* frames for which some microphone has been exactly zero */
    int64_t block_frames;  /* the longest block */
    int64_t period_frames; /* what the host hands over at a time, on average */
    int64_t worst_ns;
} oto_live_counts;

typedef struct oto_live oto_live;

oto_live *oto_live_create(const oto_live_settings *settings); /* free with oto_destroy */

/* PortAudio callbacks; `live` is the user data. The second only copies input to output, and counts
 * and times as the first does: it shows what the machine can do. */
int oto_live_callback(const void *input, void *output, unsigned long frames, const void *times,
                      unsigned long flags, void *live);
int oto_live_pass_through(const void *input, void *output, unsigned long frames, const void *times,
                          unsigned long flags, void *live);

/* For one control thread. `take` moves finished hops out of the queue, and is the heartbeat. */
int oto_live_take(oto_live *live, oto_live_hop *hops, int capacity);
/* Delays the output by less than an engine sample, so that a loop that has moved by whole device
 * frames has moved by whole samples, and what the canceller has learned still fits. */
void oto_live_set_fine_delay(oto_live *live, int ticks);
/* A callback later than this, and than a period, is an xrun, whatever the host reports. */
void oto_live_set_slack(oto_live *live, double seconds);

/* From any thread. Bin i of `loads` counts callbacks that took under (i + 1) / OTO_LOAD_BINS of
 * their block's duration; the last takes the rest. It may be NULL. */
void oto_live_count(oto_live *live, oto_live_counts *counts, int64_t *loads);
