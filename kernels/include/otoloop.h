/* The kernel's interface. The headers in this folder are also the cffi declarations, so they hold
 * plain declarations only. Sizes and delays are in samples; levels and gains are amplitudes.
 *
 * `create` and `destroy` functions allocate. Nothing else allocates, locks or does I/O. */
#pragma once
#include "otoloop_cancellers.h"
#include "otoloop_plugin.h"

enum { OTO_MAX_STAGES = 16, OTO_MAX_COMMANDS = 512 };

/* The targets that this processor can run, fastest first; NULL past the last. */
const oto_vector *oto_vector_target(int index);
const char *oto_vector_name(const oto_vector *vector);

/* Frees a canceller, a stage or a chain: each is a single allocation. */
void oto_destroy(void *part);

/* ---- A chain: the flat gain, then the stages in order ---- */

typedef struct {
    oto_stage *stage;    /* owned by the caller */
    int inputs, outputs; /* it gets each ear's first `inputs` channels */
    int latency;
    float peak_gain[OTO_MAX_EARS]; /* at any frequency and level */
    float parameters[OTO_MAX_PARAMETERS];
} oto_slot_settings;

typedef struct {
    int rate_hz, ears, microphones;
    int latency; /* what the stages leave of this is made up by a delay */
    float gain[OTO_MAX_EARS];
    int stages;
    oto_slot_settings slots[OTO_MAX_STAGES];
} oto_chain_settings;

typedef struct oto_chain oto_chain;

oto_chain *oto_chain_create(const oto_chain_settings *settings);
bool oto_chain_retired(const oto_chain *chain); /* another has replaced it; from any thread */

/* ---- The engine ---- */

typedef struct {
    const oto_vector *vector;
    int rate_hz, ears;
    int microphones;          /* of one ear */
    int lookahead;            /* the limiter's delay */
    int padding, max_padding; /* delay added after the limiter */
    int round_trip, max_round_trip;
    float ceiling;   /* peak */
    float sustained; /* RMS over minutes; 0 for no limit */
    bool guard, fade_in;
    oto_canceller *cancellers[OTO_MAX_CHANNELS]; /* owned by the caller; NULL for none */
    oto_chain *chain;                            /* owned by the caller */
} oto_engine_settings;

typedef struct {
    float mic_power, cancelled_power, receiver_power; /* means over about 100 ms */
    float gain;       /* in force, with every reduction but the limiter's, without the stages' */
    float stage_gain; /* the most that the stages add to it */
    float limiter;    /* each reduction, as the share of the gain that it leaves */
    float guard;
    float caution;
    float sustained;
    float margin; /* by which the cancellers believe the gain could rise; 0 if unknown */
    float sway;   /* depth of the phase modulation, from 0 to 1 */
    int howls;    /* times that the guard has cut the gain */
    int estimate_length;
} oto_status;

typedef enum {
    OTO_BRAKE_FREE,
    OTO_BRAKE_JUDGE, /* drop to the floor and earn the gain back; during a hold, once it resumes */
    OTO_BRAKE_HOLD,  /* silent but for probes, and not adapting */
    OTO_BRAKE_RESUME /* end a hold */
} oto_brake_mode;

typedef enum {
    /* For the chain in `pointer`. */
    OTO_SET_GAIN,      /* ear, value */
    OTO_SET_PARAMETER, /* slot, parameter, value */
    OTO_SET_PEAK_GAIN, /* slot, ear, value */
    OTO_RETUNE_STAGE,  /* slot, like */
    OTO_SET_CHAIN,     /* crossfades to it; with a value of 1, as for another latency, it jumps */

    /* For one ear. */
    OTO_SET_CAP,        /* value: the most gain to give, the stages' included */
    OTO_SET_MUTE,       /* value: 0 or 1. Fades out in 8 ms, ending a probe, and in over 450 ms */
    OTO_SET_DIP,        /* value: 0 or 1. Fades out and in within 10 ms, to hide a jump */
    OTO_SET_FREEZE,     /* value: 0 or 1 */
    OTO_SET_PADDING,    /* value */
    OTO_SET_ROUND_TRIP, /* value */
    OTO_SET_CEILING,    /* value: never above that of the engine's settings */
    OTO_SET_SUSTAINED,  /* value: likewise */
    OTO_SET_BRAKE,      /* value: oto_brake_mode */
    OTO_SET_BRAKE_GAIN, /* value: stable however the canceller lies. Arms the xrun recovery */
    OTO_SET_BRAKE_BAND, /* value: the path's strongest frequency, in Hz */
    OTO_SET_CANCELLERS, /* pointer: an oto_canceller * or NULL for each microphone */
    OTO_PLAY,           /* pointer: `value` floats, added ahead of the limiter, even while muted.
                           Meanwhile the amplified sound is `parameter` dB lower */
    OTO_READ_STATUS,    /* pointer: oto_status */
    OTO_READ_ESTIMATE,  /* of microphone `slot`, into max_round_trip + OTO_MAX_FILTER floats at
                           `pointer`; returns their number as `value` */

    OTO_MARK,    /* does nothing but come back with its sample */
    OTO_WITHDRAW /* value: the id of a command that waits. It comes back with a sample of -1 */
} oto_command_kind;

typedef struct {
    oto_command_kind kind;
    int ear, slot, parameter;
    int hold;       /* how long later commands must wait after this one; a mute never does */
    int64_t id;     /* the sender's own */
    int64_t sample; /* sent: the earliest at which to apply it; received: when it was applied */
    double value;
    void *pointer;
    const oto_stage *like;
} oto_command;

typedef struct oto_engine oto_engine;

oto_engine *oto_engine_create(const oto_engine_settings *settings);
void oto_engine_destroy(oto_engine *engine);

/* `mic` and `cancelled`, which may be NULL, are interleaved by channel: each ear's microphones in
 * turn. `receiver` is interleaved by ear. The result does not depend on how the signal is cut. */
void oto_engine_process(oto_engine *engine, const float *mic, float *receiver, float *cancelled,
                        size_t frames);

/* For one control thread, while another processes. Commands are applied at the start of a hop, in
 * the order of their times, and each comes back through `receive`. `send` queues all or none. */
bool oto_engine_send(oto_engine *engine, const oto_command *commands, int count);
bool oto_engine_receive(oto_engine *engine, oto_command *command);
int64_t oto_engine_sample(const oto_engine *engine); /* frames processed; from any thread */

/* For the processing thread only. `estimate` runs from the output to a channel, first tap first:
 * it writes up to `capacity` taps from tap `skip` on, pads with zeros, and returns the length. */
void oto_engine_status(const oto_engine *engine, int ear, oto_status *status);
int oto_engine_estimate(const oto_engine *engine, int channel, float *taps, int skip, int capacity);
/* For the processing thread only, and between hops: the xrun recovery of every ear. */
void oto_engine_brake(oto_engine *engine, oto_brake_mode mode);
bool oto_engine_held(const oto_engine *engine);
