#include "../dsp/common.h"
#include "../include/plugins.h"

enum { ALIGNMENT = 64 };

/* One allocation: this, the state, and for a stage a second state that `reset` goes back to. */
typedef struct {
    union {
        oto_stage stage;
        oto_canceller canceller;
    } as;
    oto_own_code code;
    double *state, *fresh;
    float in[OTO_MAX_FILTER + OTO_HOP], out[OTO_MAX_FILTER];
} own;

static size_t aligned(size_t bytes) { return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT; }

static own *create(const oto_own_code *code) {
    char *memory = oto_allocate(aligned(sizeof(own)) + 2 * aligned(code->bytes));
    if (!memory)
        return NULL;
    own *self = (own *)memory;
    self->code = *code;
    self->state = memcpy(memory + aligned(sizeof(own)), code->state, code->bytes);
    self->fresh = memcpy((char *)self->state + aligned(code->bytes), code->state, code->bytes);
    return self;
}

static bool update(own *self) {
    return self->code.call(OTO_OWN_UPDATE, self->state, self->in, self->out, 0);
}

/* The user's code gets copies, so that it can neither change the input nor see stale output. Its
 * output starts as -0, which shows how far it got if it raises: from there on, the engine is given
 * NaN, and takes over. */
static void process(oto_stage *stage, const float *in, float *out, int first, int count) {
    own *self = (own *)stage;
    const oto_own_code *code = &self->code;
    for (int channel = 0; channel < code->inputs; channel++)
        oto_copy(self->in + channel * count, in + channel * OTO_HOP + first, count);
    for (int i = 0; i < code->outputs * count; i++)
        self->out[i] = -0.0f;
    if (stage->failed || !code->call(OTO_OWN_RUN, self->state, self->in, self->out, count)) {
        stage->failed = true;
        for (int i = 0; i < code->outputs * count; i++)
            if (self->out[i] == 0 && signbit(self->out[i]))
                self->out[i] = NAN;
    }
    for (int channel = 0; channel < code->outputs; channel++)
        oto_copy(out + channel * OTO_HOP + first, self->out + channel * count, count);
    for (int meter = 0; meter < code->meters; meter++)
        stage->meters[meter] = (float)self->state[code->parameters + meter];
}

static void set(oto_stage *stage, int parameter, float value) {
    own *self = (own *)stage;
    self->state[parameter] = self->fresh[parameter] = value;
    stage->failed |= !update(self);
}

static void reset(oto_stage *stage) {
    own *self = (own *)stage;
    memcpy(self->state, self->fresh, self->code.bytes);
    stage->failed |= !update(self);
}

oto_stage *oto_own_stage_create(const oto_own_code *code) {
    own *self = create(code);
    if (self)
        self->as.stage =
            (oto_stage){.process = process, .set = set, .reset = reset, .failed = !update(self)};
    return (oto_stage *)self;
}

/* Users count taps and played samples from the newest, and the engine from the oldest. */
static void reverse(float *restrict to, const float *restrict from, int count) {
    for (int i = 0; i < count; i++)
        to[i] = from[count - 1 - i];
}

static const float *users_filter(const own *self) {
    return (const float *)((const char *)self->state + self->code.filter_at);
}

static void cancel(oto_canceller *canceller, const oto_span *span) {
    own *self = (own *)canceller;
    const int taps = canceller->length, end = span->first + span->count;
    const float *filter = users_filter(self);
    reverse(self->in, span->reference + span->first - (taps - 1), taps - 1 + span->count);
    for (int i = span->first; i < end; i++) {
        float *played = self->in + (end - 1 - i), sample = span->mic[i];
        if (!span->adapting)
            for (int tap = 0; tap < taps; tap++)
                sample -= filter[tap] * played[tap];
        else if (!canceller->failed)
            canceller->failed = !self->code.call(OTO_OWN_RUN, self->state, played, &sample, 1);
        canceller->failed |= !isfinite(sample);
        span->cancelled[i] = canceller->failed ? span->mic[i] : sample;
    }
    if (canceller->failed)
        oto_clear(canceller->filter, taps);
    else
        reverse(canceller->filter, filter, taps);
}

oto_canceller *oto_own_canceller_create(const oto_own_code *code) {
    own *self = create(code);
    if (self) {
        self->as.canceller = (oto_canceller){
            .cancel = cancel, .filter = self->out, .length = code->taps, .attenuation = 1};
        reverse(self->out, users_filter(self), code->taps);
    }
    return (oto_canceller *)self;
}

void *oto_own_state(void *stage_or_canceller) { return ((own *)stage_or_canceller)->state; }

void *oto_own_allocate(size_t bytes) { return oto_allocate(bytes); }

void *oto_own_no_memory(void) { return NULL; }

/* Only for arrays in C order. For any other, numba raises. */
int oto_own_reshape(intptr_t dimensions, const intptr_t *shape, const intptr_t *strides,
                    intptr_t new_dimensions, const intptr_t *new_shape, intptr_t *new_strides,
                    intptr_t item_size, int is_fortran) {
    for (intptr_t i = dimensions - 1, step = item_size; i >= 0; step *= shape[i--])
        if (shape[i] > 1 && strides[i] != step)
            return 0;
    for (intptr_t i = new_dimensions - 1, step = item_size; i >= 0; step *= new_shape[i--])
        new_strides[i] = step;
    return !is_fortran;
}
