/* An earpiece in software, as a JACK client: microphone = sound + path * receiver. */
#pragma once
#include "otoloop.h"
#include "saturation.h"

typedef struct {
    int path;         /* which one is in place */
    int shift_frames; /* added to the round trip */
    float drift;      /* frames by which the round trip grows in each frame */
    float sound_gain; /* 0 for none */
    float volume;     /* the interface's knob: scales the path */
    float stall_s;    /* miss the deadline once, by this long */
} oto_earpiece_scene;

typedef struct {
    const oto_vector *vector;
    int ears, channels, taps; /* `channels` counts the microphones of all ears; `taps` in hops */
    const float *paths;       /* [path][channel][taps], last tap first */
    const float *sound;       /* [frame][channel], repeated for ever */
    int64_t sound_frames;
    int max_shift_frames;
    oto_saturation_settings saturation;
    float *heard; /* [frame][ear]: what reached the receiver, for the first `heard_frames` */
    int64_t heard_frames;
    void *(*port_buffer)(void *port, uint32_t frames); /* jack_port_get_buffer */
    void *microphones[OTO_MAX_CHANNELS], *receivers[OTO_MAX_EARS];
} oto_earpiece_settings;

typedef struct oto_earpiece oto_earpiece;

oto_earpiece *oto_earpiece_create(const oto_earpiece_settings *settings); /* see oto_destroy */
int oto_earpiece_process(uint32_t frames, void *earpiece); /* a JACK process callback */

/* For one control thread. */
bool oto_earpiece_set(oto_earpiece *earpiece, const oto_earpiece_scene *scene);
int64_t oto_earpiece_frames(oto_earpiece *earpiece);
