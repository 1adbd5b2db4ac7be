/* Makes a matched pair of each ear's first and last microphones, and notices faulty ones.
 *
 * Low sound is nearly the same at microphones a centimetre apart. So its level shows how well they
 * match, its correlation whether both work, and its lead at the front which way they face. */
#pragma once
#include "common.h"

/* stages/_microphones.py puts these into words, in this order. */
typedef enum {
    OTO_SOUND,
    OTO_FRONT_DEAD,
    OTO_REAR_DEAD,
    OTO_EAR_DEAD,
    OTO_INVERTED,
    OTO_SWAPPED, /* it faces the other way from the other ear's pair */
    OTO_BACKWARD /* all pairs hear talk from behind alone */
} oto_fault;

typedef struct {
    float front, rear, cross; /* energies of the low sound, and its product */
    float lead, slope;        /* their ratio is the front's lead in samples */
} oto_pair_sums;

/* Running moments of two quantities. */
typedef struct {
    float count, x, y, xx, yy, xy;
} oto_moments;

typedef struct {
    float low[2], high[2], last[2]; /* the band-pass filters' states, and their last outputs */
    oto_pair_sums block;
    float usual_front, usual_rear; /* energies while both work */
    float usual;                   /* of the one in the front's place */
    oto_fault fault, suspected;
    int suspicions;
    float match;          /* what brings the rear to the front's level */
    float mix, rear_gain; /* gliding: the rear's share of the front's place, and `match` */
} oto_pair;

typedef struct {
    oto_pair pairs[OTO_MAX_EARS];
    int ears, microphones, hops, block_hops;
    float low_step, high_step, glide, samples_apart;
    float loudest;
    float balance;     /* what brings the right ear's level near to the left's */
    oto_moments sides; /* of where the two pairs find the sound */
    /* The stage sets `in_noise`. Only then are these kept: moments of the sound's side and level,
     * and how often it has come from ahead and from behind. */
    bool in_noise;
    oto_moments talk;
    float ahead, behind;
} oto_microphones;

enum { OTO_MICROPHONE_METERS = 4 };

void oto_microphones_init(oto_microphones *self, int rate_hz, int ears, int microphones);
/* From [channel][OTO_HOP] to [ear][front and rear][OTO_HOP]. If the front microphone is dead, the
 * rear takes its place. Each ear's fault, then each one's mismatch in dB, go to `meters`. */
void oto_microphones_process(oto_microphones *self, const float *in, float *pairs, int first,
                             int count, float *meters);

/* Whether the ear has two microphones that can make a beam. */
static inline bool oto_has_pair(const oto_microphones *self, int ear) {
    return self->microphones > 1 && self->pairs[ear].fault == OTO_SOUND;
}
