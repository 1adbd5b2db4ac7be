/* The kernel's interface. The headers in this folder are also the cffi declarations, so they hold
 * plain declarations only. Sizes and delays are in samples; levels and gains are amplitudes.
 *
 * `create` and `destroy` functions allocate. Nothing else allocates, locks or does I/O. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    OTO_HOP = 16, /* cancellers adapt, and changes take effect, on this grid */
    OTO_MAX_EARS = 2,
    OTO_MAX_FILTER = 3072, /* taps that a canceller may subtract */
    OTO_HISTORY = 4096,    /* samples that a canceller may look back */
    OTO_MAX_PREFILTER = 16,
    OTO_MAX_COMMANDS = 256
};

/* ---- Vector targets ---- */

typedef struct oto_vector oto_vector;

/* The targets that this processor can run, fastest first; NULL past the last. */
const oto_vector *oto_vector_target(int index);
const char *oto_vector_name(const oto_vector *vector);

/* ---- Cancellers ---- */

/* Samples [first, first + count) of one hop. Index 0 of each signal is the hop's first sample, and
 * negative indices reach into the past. */
typedef struct {
    const float *reference; /* as played, delayed to meet tap 0; known for the whole hop */
    const float *mic;
    float *cancelled; /* the canceller's output */
    int first, count;
    unsigned hop;  /* counts up, and wraps */
    int loop;      /* from `cancelled`, through the forward path, to tap 0 */
    float gain;    /* the most that the forward path is set to give */
    int howls;     /* how many the guard has proven so far */
    bool adapting; /* false while frozen */
    bool limiting; /* the output is at its ceiling, or at the stage's limit */
} oto_span;

typedef struct oto_canceller oto_canceller;
struct oto_canceller {
    void (*cancel)(oto_canceller *canceller, const oto_span *span);
    float *filter; /* what is being subtracted, last tap first */
    int length;
    int lead;       /* taps that come before the round trip */
    float residual; /* believed peak response of path minus filter; 0 if it has no belief */
    float caution;  /* the share of the gain that it asks for just now: 1 unless the loop rings */
    bool wants_modulation; /* the sound is so tonal that it passes for feedback */
};

typedef enum { OTO_NLMS, OTO_PNLMS, OTO_IPNLMS, OTO_IPNLMS_L0, OTO_SLMS } oto_rule;

typedef struct {
    oto_rule rule;
    int rate_hz, taps;
    bool exact; /* update after every sample, not once a hop */
    float step, forgetting, epsilon, p, c, alpha, beta, floor;
    int lpc_order; /* 0 for the fixed whitener alone */
    int whitener_length, band_limit_length;
    float whitener[OTO_MAX_PREFILTER], band_limit[OTO_MAX_PREFILTER];
} oto_lms_settings;

/* `start` is a path to begin from, first tap first, or NULL. */
oto_canceller *oto_lms_create(const oto_vector *vector, const oto_lms_settings *settings,
                              const float *start, int start_length);

typedef struct {
    int rate_hz;
    int lead, taps, tail; /* taps before the round trip, of the path, and of the room after it */
} oto_kalman_settings;

/* Here `start` begins with the lead. */
oto_canceller *oto_kalman_create(const oto_vector *vector, const oto_kalman_settings *settings,
                                 const float *start, int start_length);

/* ---- A stage in the forward path, between the gain and the limiter ---- */

typedef struct oto_stage oto_stage;
struct oto_stage {
    /* In place, on samples [first, first + count) of a hop; `samples` points at `first`. */
    void (*process)(oto_stage *stage, float *samples, int first, int count);
    /* Glide to the settings of another stage of the same kind, keeping no pointer to it. */
    void (*retune)(oto_stage *stage, const oto_stage *like);
    float peak_gain;  /* at any frequency and level */
    float squeeze_db; /* the most that loud sound now takes off the gain, at any frequency */
    bool limiting;    /* its limit on the output acts */
};

/* Frees a canceller or a stage: each is a single allocation. */
void oto_destroy(void *part);

/* ---- The engine ---- */

typedef struct {
    int rate_hz, ears;
    int lookahead;            /* the limiter's delay */
    int padding, max_padding; /* delay added after the limiter */
    int round_trip, max_round_trip;
    float gain;
    float ceiling;   /* peak */
    float sustained; /* RMS over minutes; 0 for no limit */
    bool guard;
    oto_canceller *cancellers[OTO_MAX_EARS]; /* owned by the caller; NULL for none */
    oto_stage *stages[OTO_MAX_EARS];
} oto_engine_settings;

typedef struct {
    float mic_power, cancelled_power, receiver_power; /* means over about 100 ms */
    float gain;    /* in force, with every reduction but the limiter's, without the stage's */
    float limiter; /* each reduction, as the share of the gain that it leaves */
    float guard;
    float caution;
    float sustained;
    float margin; /* by which the canceller believes the gain could rise; 0 if unknown */
    float sway;   /* how far the phase is being swung, from 0 to 1 */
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
    OTO_SET_GAIN,       /* value */
    OTO_SET_CAP,        /* value: the most gain to give, the stage's included */
    OTO_SET_MUTE,       /* value: 0 or 1. Fades out in 10 ms, and in over 450 ms */
    OTO_SET_DIP,        /* value: 0 or 1. Fades out and in within 10 ms, to hide a jump */
    OTO_SET_FREEZE,     /* value: 0 or 1 */
    OTO_SET_PADDING,    /* value */
    OTO_SET_ROUND_TRIP, /* value */
    OTO_SET_BRAKE,      /* value: oto_brake_mode */
    OTO_SET_BRAKE_GAIN, /* value: stable however the canceller lies. Arms the brake */
    OTO_SET_BRAKE_BAND, /* value: the path's strongest frequency, in Hz */
    OTO_SET_CANCELLER,  /* pointer: oto_canceller or NULL */
    OTO_RETUNE_STAGE,   /* pointer: oto_stage */
    OTO_PLAY,           /* pointer: `value` floats, added ahead of the limiter, even while muted */
    OTO_READ_STATUS,    /* pointer: oto_status */
    OTO_READ_ESTIMATE   /* pointer: max_round_trip + OTO_MAX_FILTER floats; returns `value` */
} oto_command_kind;

typedef struct {
    oto_command_kind kind;
    int ear;
    int64_t sample; /* sent: the earliest at which to apply it; received: when it was applied */
    int hold;       /* how long the next command must wait after this one */
    double value;
    void *pointer;
} oto_command;

typedef struct oto_engine oto_engine;

oto_engine *oto_engine_create(const oto_engine_settings *settings);
void oto_engine_destroy(oto_engine *engine);

/* Signals are interleaved by ear; `cancelled` may be NULL. The result does not depend on how the
 * signal is cut into calls. */
void oto_engine_process(oto_engine *engine, const float *mic, float *receiver, float *cancelled,
                        size_t frames);

/* For one control thread, while another processes. Commands are applied in order, at the start of
 * a hop, and each comes back through `receive`. `send` queues all of them or none. */
bool oto_engine_send(oto_engine *engine, const oto_command *commands, int count);
bool oto_engine_receive(oto_engine *engine, oto_command *command);
int64_t oto_engine_sample(const oto_engine *engine); /* frames processed; from any thread */

/* For the processing thread only. `estimate` runs from the output to the input, first tap first:
 * it writes up to `capacity` taps from tap `skip` on, pads with zeros, and returns the length. */
void oto_engine_status(const oto_engine *engine, int ear, oto_status *status);
int oto_engine_estimate(const oto_engine *engine, int ear, float *taps, int skip, int capacity);
/* For the processing thread only, and between hops: the brake of every ear. */
void oto_engine_brake(oto_engine *engine, oto_brake_mode mode);
bool oto_engine_held(const oto_engine *engine);
