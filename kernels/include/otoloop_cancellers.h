/* The built-in cancellers. */
#pragma once
#include "otoloop_plugin.h"

enum { OTO_MAX_PREFILTER = 16 };

typedef enum { OTO_NLMS, OTO_PNLMS, OTO_IPNLMS, OTO_IPNLMS_L0, OTO_SLMS } oto_rule;

typedef struct {
    oto_rule rule;
    int rate_hz, taps;
    bool exact;  /* update after every sample, not once a hop */
    bool assist; /* unless exact: see cancellers/assist.h */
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
/* One more microphone of `front`'s ear, which shares its covariance. They run only together: each
 * is called on every span, in the order in which they were made. */
oto_canceller *oto_kalman_follower_create(oto_canceller *front, const float *start,
                                          int start_length);
