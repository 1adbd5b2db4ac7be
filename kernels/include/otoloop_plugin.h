/* What a stage or a canceller is to the engine. Sizes and delays are in samples, and gains are
 * amplitudes. Only `create` may allocate: the rest runs on the audio thread, one call at a time,
 * and must not allocate, lock or do I/O. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    OTO_PLUGIN_VERSION = 1,
    OTO_HOP = 16, /* cancellers adapt, and changes take effect, on this grid */
    OTO_MAX_EARS = 2,
    OTO_MAX_MICROPHONES = 3, /* of one ear */
    OTO_MAX_CHANNELS = 6,
    OTO_MAX_PARAMETERS = 32,
    OTO_MAX_METERS = 16,
    OTO_MAX_FILTER = 3072, /* taps that a canceller may subtract */
    OTO_HISTORY = 4096     /* samples that a canceller may look back */
};

typedef struct oto_vector oto_vector; /* the built-in parts' vector routines */

/* ---- Stages ---- */

typedef struct {
    const oto_vector *vector;
    int rate_hz, ears;
    int inputs, outputs; /* channels of one ear */
    int latency;
    float parameters[OTO_MAX_PARAMETERS]; /* by id, as they are at the start */
    const float *table;                   /* any other numbers; valid while the stage lives */
    int table_length;
} oto_stage_setup;

typedef struct oto_stage oto_stage;
struct oto_stage {
    /* Samples [first, first + count) of a hop, whose result must not depend on how it is cut. The
     * signals are [channel][OTO_HOP], with the left ear's channels first and the front leading. */
    void (*process)(oto_stage *stage, const float *in, float *out, int first, int count);
    /* Keep it cheap: a parameter glides to its new value, with a call before every sample. */
    void (*set)(oto_stage *stage, int parameter, float value);
    /* Forget the sound so far, and keep the parameters. */
    void (*reset)(oto_stage *stage);
    /* Optional: glide to the settings of another stage of this kind, keeping no pointer to it. */
    void (*retune)(oto_stage *stage, const oto_stage *like);
    float meters[OTO_MAX_METERS];
    bool failed; /* set it to be faded out and named */

    /* Optional, for a stage whose gain follows the level. For each ear: */
    float peak_gain[OTO_MAX_EARS];  /* while on its way to what is declared */
    float squeeze_db[OTO_MAX_EARS]; /* the most that loud sound now takes off the gain */
    bool limiting[OTO_MAX_EARS];    /* its limit on the output acts */
};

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
    float
        attenuation; /* the share of the gain that it asks for just now: 1 unless the loop rings */
    bool failed;     /* set it to be taken out and named */
    bool wants_modulation; /* the sound is so tonal that it passes for feedback */
};

/* ---- A user's C file, which defines `const oto_plugin otoloop_plugin` ---- */

typedef struct {
    const char *name;
    float value, low, high; /* `value` is the default */
    const char *unit, *help;
} oto_parameter;

typedef struct {
    int inputs, outputs; /* channels of one ear; both start as the number that arrives */
    int latency;
    float peak_gain_db; /* at any frequency and level */
} oto_declaration;

typedef struct {
    int rate_hz, taps;
    float parameters[OTO_MAX_PARAMETERS];
} oto_canceller_setup;

typedef struct {
    int version; /* OTO_PLUGIN_VERSION */
    size_t size; /* of the state, which begins with an oto_stage or an oto_canceller */
    oto_parameter parameters[OTO_MAX_PARAMETERS];
    const char *meters[OTO_MAX_METERS];
    /* A stage has the first two, and a canceller the third. The state arrives zeroed. */
    void (*declare)(const oto_stage_setup *setup, oto_declaration *declaration);
    void (*start_stage)(oto_stage *stage, const oto_stage_setup *setup);
    void (*start_canceller)(oto_canceller *canceller, const oto_canceller_setup *setup);
} oto_plugin;
