/* Drives the callback from one thread while another controls it, for the sanitizers to watch.
 * Linked with --wrap for the allocator, it fails if the audio thread allocates or frees. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "dsp/common.h"
#include "include/live.h"
#include "parts.h"

enum { RATE = 16000, DEVICE_RATE = 44100, FRAMES = 2 * DEVICE_RATE, LONGEST = 300, CHANNELS = 3 };
enum { IN_TAPS = 160, OUT_TAPS = 64, SAMPLE_TICKS = 441, FRAME_TICKS = 160, MAX_TRIP = 384 };

static _Thread_local bool on_audio_thread;
static atomic_int allocations, audio_allocations, rounds;
static atomic_bool finished;

static void count(void) { on_audio_thread ? audio_allocations++ : allocations++; }

#ifdef COUNT_ALLOCATIONS
void *__real_malloc(size_t), *__real_calloc(size_t, size_t), *__real_realloc(void *, size_t);
void __real_free(void *);
void *__wrap_malloc(size_t n) { return count(), __real_malloc(n); }
void *__wrap_calloc(size_t n, size_t size) { return count(), __real_calloc(n, size); }
void *__wrap_realloc(void *old, size_t n) { return count(), __real_realloc(old, n); }
void __wrap_free(void *old) { count(), __real_free(old); }
#endif

static unsigned roll(unsigned *state, unsigned sides) {
    *state = *state * 1664525u + 1013904223u;
    return (*state >> 8) % sides;
}

static void *play(void *live) {
    static float input[LONGEST * CHANNELS], output[LONGEST * CHANNELS];
    const float wild[] = {NAN, INFINITY, -1e30f, 1, 1e-40f};
    unsigned seed = 1;
    on_audio_thread = true;
    for (unsigned done = 0, frames; done < FRAMES || rounds < 300; done += frames) {
        frames = roll(&seed, LONGEST + 1);
        for (unsigned i = 0; i < frames * CHANNELS; i++)
            input[i] = roll(&seed, 3000) ? output[i] / 2 + 1e-5f * ((float)roll(&seed, 201) - 100)
                                         : wild[roll(&seed, 5)];
        oto_live_callback(roll(&seed, 100) ? input : NULL, output, frames, NULL,
                          roll(&seed, 50) ? 0 : 4, live);
        for (unsigned i = 0; i < frames * CHANNELS; i++)
            if (!(fabsf(output[i]) <= 0.1f))
                abort();
    }
    on_audio_thread = false;
    finished = true;
    return NULL;
}

/* The first case's engine is given the parts of the others. */
static void control(oto_live *live, oto_parts *cases) {
    oto_engine *engine = cases->engine;
    static float probe[500] = {0.5f, -2}, estimate[MAX_TRIP + OTO_MAX_FILTER];
    static oto_live_hop hops[64];
    static int64_t loads[OTO_LOAD_BINS];
    static oto_canceller *none[OTO_MAX_MICROPHONES];
    oto_status status;
    oto_live_counts counts;
    unsigned seed = 2;
    for (; !finished; rounds++) {
        const int ear = (int)roll(&seed, 2);
        oto_parts *other = cases + roll(&seed, (unsigned)CASES);
        oto_command choices[] = {
            {OTO_SET_GAIN, .value = roll(&seed, 100), .pointer = other->chain},
            {OTO_SET_CHAIN, .value = !roll(&seed, 4), .pointer = other->chain},
            {OTO_SET_CEILING, .value = roll(&seed, 100) / 400.0 + 0.01},
            {OTO_SET_SUSTAINED, .value = roll(&seed, 100) / 400.0},
            {OTO_SET_DIP, .value = !roll(&seed, 8), .hold = 100},
            {OTO_SET_CAP, .value = 1 + roll(&seed, 100)},
            {OTO_SET_MUTE, .value = !roll(&seed, 8)},
            {OTO_SET_FREEZE, .value = !roll(&seed, 8)},
            {OTO_SET_PADDING, .value = roll(&seed, 300)},
            {OTO_SET_ROUND_TRIP, .value = roll(&seed, MAX_TRIP + 1)},
            {OTO_SET_BRAKE, .value = roll(&seed, 2) * roll(&seed, 4)},
            {OTO_SET_BRAKE_GAIN, .value = roll(&seed, 10)},
            {OTO_SET_BRAKE_BAND, .value = roll(&seed, 9000)},
            {OTO_SET_CANCELLERS, .pointer = roll(&seed, 8) ? other->cancellers + 2 * ear : none},
            {OTO_RETUNE_STAGE, .pointer = cases->chain, .like = cases[CASES].stages[0]},
            {OTO_PLAY, .value = 500, .pointer = probe},
            {OTO_READ_STATUS, .pointer = &status},
            {OTO_READ_ESTIMATE, .slot = (int)roll(&seed, 2), .pointer = estimate},
        };
        oto_command command = choices[roll(&seed, sizeof choices / sizeof *choices)];
        command.ear = ear;
        oto_engine_send(engine, &command, 1);
        oto_live_set_fine_delay(live, (int)roll(&seed, SAMPLE_TICKS));
        do {
            oto_live_take(live, hops, 64);
            oto_live_count(live, &counts, loads);
        } while (!oto_engine_receive(engine, &command) && !finished);
    }
}

static void run(const oto_vector *vector) {
    static float inward[FRAME_TICKS * IN_TAPS], outward[SAMPLE_TICKS * OUT_TAPS];
    for (int tick = 1; tick <= SAMPLE_TICKS; tick++)
        inward[(tick % FRAME_TICKS + 1) * IN_TAPS - 1] = outward[tick * OUT_TAPS - 1] = 1.2f;
    oto_parts cases[32] = {0};
    for (int i = 0; i <= CASES; i++)
        make(vector, i % CASES, cases + i);
    oto_engine *engine = cases->engine;
    oto_live *live =
        oto_live_create(&(oto_live_settings){.engine = engine,
                                             .vector = vector,
                                             .ears = 2,
                                             .channels = 4,
                                             .rate_hz = RATE,
                                             .device_rate_hz = DEVICE_RATE,
                                             .sample_ticks = SAMPLE_TICKS,
                                             .frame_ticks = FRAME_TICKS,
                                             .inward = {inward, IN_TAPS},
                                             .outward = {{outward, OUT_TAPS}, {outward, OUT_TAPS}},
                                             .input_channels = CHANNELS,
                                             .output_channels = CHANNELS,
                                             .inputs = {2, 1, 0, 1},
                                             .outputs = {2, 0},
                                             .input_trims = {1, 1, 1, 1},
                                             .output_trims = {1, 1},
                                             .ceiling = 0.1f,
                                             .dc_hz = 5,
                                             .watchdog_s = 0.2f,
                                             .recorded_hops = 100});
    finished = false;
    rounds = 0;
    pthread_t audio;
    pthread_create(&audio, NULL, play, live);
    control(live, cases);
    pthread_join(audio, NULL);
    oto_destroy(live);
    for (oto_parts *parts = cases; parts <= cases + CASES; parts++) {
        oto_engine_destroy(parts->engine);
        oto_destroy(parts->chain);
        for (int i = 0; i < OTO_MAX_STAGES; i++)
            oto_destroy(parts->stages[i]);
        for (int i = 0; i < OTO_MAX_CHANNELS; i++)
            oto_destroy(parts->cancellers[i]);
    }
}

int main(void) {
    (void)count;
    for (int i = 0; oto_vector_target(i); i++)
        run(oto_vector_target(i));
    printf("%d %d\n", allocations, audio_allocations);
    return 0;
}
