/* Users' code: Python that numba has compiled, behind the interface of a stage or a canceller, and
 * the offline runs that check any stage or canceller. */
#pragma once
#include "otoloop_plugin.h"

typedef enum { OTO_OWN_RUN, OTO_OWN_UPDATE, OTO_OWN_PEAK_GAIN } oto_own_job;

typedef struct {
    /* Returns 0 if it raised. A stage's signals are [channel][count]. A canceller takes what was
     * played in `in`, and turns one microphone sample in `out` into the cancelled one. */
    int (*call)(int job, void *state, float *in, float *out, int count);
    const void *state; /* to start from: parameters and meters as doubles, then the user's own */
    size_t bytes;
    int parameters, meters;
    int inputs, outputs; /* of all ears */
    size_t filter_at;    /* in bytes from the start of the state */
    int taps;
} oto_own_code;

oto_stage *oto_own_stage_create(const oto_own_code *code);
oto_canceller *oto_own_canceller_create(const oto_own_code *code);
void *oto_own_state(void *stage_or_canceller);
/* Zeroed memory for the state of a C file. Free it with oto_destroy. */
void *oto_own_allocate(size_t bytes);

/* What compiled Python is linked to in place of numba's run-time library. */
void *oto_own_no_memory(void);
int oto_own_reshape(intptr_t dimensions, const intptr_t *shape, const intptr_t *strides,
                    intptr_t new_dimensions, const intptr_t *new_shape, intptr_t *new_strides,
                    intptr_t item_size, int is_fortran);

/* Each makes `calls` calls of counts[i] samples, which cross no hop's end, and returns how many
 * came before one that failed or gave NaN. A stage's signals are [channel][stride]. A canceller's
 * must have OTO_HISTORY samples before them. */
int oto_try_stage(oto_stage *stage, const float *in, int inputs, float *out, int outputs,
                  size_t stride, const int *counts, int calls);
int oto_try_canceller(oto_canceller *canceller, oto_span *span, const int *counts, int calls);
