/* A receiver that distorts, for loopback and the software earpiece. */
#pragma once

enum { OTO_SATURATION_REACH = 12 };

typedef struct {
    float peak;      /* at which the armature's travel saturates; 0 for a linear receiver */
    float lag;       /* the time constant by which the travel follows the drive, in samples */
    float asymmetry; /* adds this much of the square, and so even harmonics */
    int reach;       /* of its filters, up to OTO_SATURATION_REACH. It delays by twice this */
} oto_saturation_settings;
