#include "../dsp/denormals.h"
#include "../dsp/ring.h"
#include "../include/live_earpiece.h"
#include "../vector/vector.h"
#include "clock.h"
#include "history.h"
#include "saturation.h"

enum { WAITING_SCENES = 64 };

struct oto_earpiece {
    oto_earpiece_settings settings;
    oto_earpiece_scene scene, waiting[WAITING_SCENES];
    oto_ring scenes;
    oto_saturation saturations[OTO_MAX_EARS];
    oto_history played[OTO_MAX_EARS];
    double drifted_frames;
    _Atomic int64_t frames;
};

oto_earpiece *oto_earpiece_create(const oto_earpiece_settings *settings) {
    const int size = oto_history_size(settings->taps + settings->max_shift_frames + 2);
    oto_earpiece *self =
        oto_allocate(sizeof *self + (size_t)(2 * size * settings->ears) * sizeof(float));
    if (!self)
        return NULL;
    self->settings = *settings;
    oto_ring_init(&self->scenes, self->waiting, sizeof self->scene, WAITING_SCENES);
    for (int ear = 0; ear < settings->ears; ear++) {
        oto_saturation_init(&self->saturations[ear], &settings->saturation);
        self->played[ear] = (oto_history){(float *)(self + 1) + 2 * size * ear, size, 0};
    }
    return self;
}

static float feedback(const oto_earpiece *self, const oto_history *played, int channel, int delay) {
    const oto_earpiece_settings *settings = &self->settings;
    const int taps = settings->taps, path = self->scene.path * settings->channels + channel;
    return settings->vector->dot(settings->paths + path * taps,
                                 oto_history_window(played, played->count - 1 - delay, taps), taps);
}

/* What a microphone hears in the frame that its receiver has just played. */
static float hear(const oto_earpiece *self, const oto_history *played, int channel, float delay) {
    const oto_earpiece_settings *settings = &self->settings;
    const int whole = (int)delay;
    float echo = feedback(self, played, channel, whole);
    if (delay > (float)whole)
        echo += (delay - (float)whole) * (feedback(self, played, channel, whole + 1) - echo);
    const int64_t frame = (played->count - 1) % settings->sound_frames;
    const float sound = settings->sound[frame * settings->channels + channel];
    return oto_clamp(self->scene.sound_gain * sound + self->scene.volume * echo, -1, 1);
}

static void take_scenes(oto_earpiece *self) {
    while (oto_ring_peek(&self->scenes, &self->scene, 1)) {
        oto_ring_drop(&self->scenes, 1);
        const int64_t until_ns = oto_clock_ns() + (int64_t)(1e9 * self->scene.stall_s);
        while (oto_clock_ns() < until_ns) {
        }
    }
}

int oto_earpiece_process(uint32_t frames, void *state) {
    oto_earpiece *self = state;
    const oto_earpiece_settings *settings = &self->settings;
    const oto_earpiece_scene *scene = &self->scene;
    const uint64_t hosts_mode = oto_flush_denormals();
    take_scenes(self);
    const int each = settings->channels / settings->ears;
    float *microphones[OTO_MAX_CHANNELS];
    for (int channel = 0; channel < settings->channels; channel++)
        microphones[channel] = settings->port_buffer(settings->microphones[channel], frames);
    for (int ear = 0; ear < settings->ears; ear++) {
        const float *receiver = settings->port_buffer(settings->receivers[ear], frames);
        for (uint32_t i = 0; i < frames; i++) {
            const int64_t frame = self->played[ear].count;
            oto_history_push(
                &self->played[ear],
                oto_saturation_play(&self->saturations[ear], settings->vector, receiver[i]));
            if (frame < settings->heard_frames)
                settings->heard[frame * settings->ears + ear] = receiver[i];

            float delay = (float)(scene->shift_frames + self->drifted_frames + i * scene->drift);
            delay = oto_clamp(delay, 0, (float)settings->max_shift_frames);
            for (int channel = ear * each; channel < (ear + 1) * each; channel++)
                microphones[channel][i] = hear(self, &self->played[ear], channel, delay);
        }
    }
    self->drifted_frames += (double)frames * scene->drift;
    atomic_store(&self->frames, self->played[0].count);
    oto_restore_denormals(hosts_mode);
    return 0;
}

bool oto_earpiece_set(oto_earpiece *self, const oto_earpiece_scene *scene) {
    return oto_ring_write(&self->scenes, scene, 1);
}

int64_t oto_earpiece_frames(oto_earpiece *self) { return atomic_load(&self->frames); }
