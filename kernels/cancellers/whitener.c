#include "whitener.h"

static const double SLOW_ORDER_S = 0.006, SLOW_WINDOW_S = 0.07, QUICK_WINDOW_S = 0.012;
static const float SLOW_FLOOR = 1e-5f, QUICK_FLOOR = 1e-3f;
enum { QUICK_ORDER = 15, CLEARANCE = 4 };

void oto_whitener_init(oto_whitener *whitener, const oto_vector *vector, int rate_hz) {
    whitener->vector = vector;
    oto_lpc_init(&whitener->slow, SLOW_WINDOW_S * rate_hz, 2, SLOW_FLOOR);
    oto_lpc_init(&whitener->quick, fmin(QUICK_WINDOW_S * rate_hz, OTO_MAX_WHITENED), 2.5,
                 QUICK_FLOOR);
    /* One less, so that order + 1 lags fill whole hops. */
    whitener->wanted_slow_order = oto_min_int((int)(SLOW_ORDER_S * rate_hz) - 1, OTO_MAX_LPC_ORDER);
    whitener->slow_taps[0] = whitener->next_slow_taps[0] = 1;
}

static void whiten_slowly(const oto_whitener *whitener, oto_half_white *memory, const float *end,
                          int count) {
    const int fresh = whitener->refitted ? count : OTO_HOP;
    oto_make_room(memory->samples, count);
    whitener->vector->correlate(memory->samples + count - fresh, fresh, whitener->slow_taps,
                                whitener->slow_order + 1, end - fresh - whitener->slow_order);
}

static void advance_slow_fit(oto_whitener *whitener, const float *end, int room,
                             oto_slow_step step) {
    if (step == OTO_SLOW_MEASURES) {
        _Alignas(64) oto_lpc_frame frame;
        const int order = oto_min_int(whitener->wanted_slow_order, room);
        oto_lpc_window(&whitener->slow, end, order, frame);
        whitener->vector->correlate(whitener->slow_lags, oto_whole_hops(order + 1), frame,
                                    whitener->slow.length, frame);
    } else if (step == OTO_SLOW_SOLVES) {
        whitener->next_slow_order = oto_min_int(whitener->wanted_slow_order, room);
        oto_lpc_solve(&whitener->slow, whitener->vector, whitener->slow_lags,
                      whitener->next_slow_order, whitener->next_slow_taps);
    } else if (step == OTO_SLOW_APPLIES) {
        whitener->slow_order = whitener->next_slow_order;
        oto_copy(whitener->slow_taps, whitener->next_slow_taps, whitener->slow_order + 1);
    }
    whitener->refitted = step == OTO_SLOW_APPLIES;
}

void oto_whitener_fit(oto_whitener *whitener, const float *end, int loop, oto_slow_step step) {
    const int room = loop - CLEARANCE, length = whitener->quick.length;
    whitener->quick_order = oto_min_int(QUICK_ORDER, room);
    advance_slow_fit(whitener, end, room - whitener->quick_order, step);
    whiten_slowly(whitener, &whitener->sound, end, length);
    oto_lpc_fit(&whitener->quick, whitener->vector, whitener->sound.samples + length,
                whitener->quick_order, whitener->quick_taps);
}

void oto_whiten(const oto_whitener *whitener, oto_half_white *memory, const float *end, int count,
                float *white) {
    whiten_slowly(whitener, memory, end, OTO_QUICK_REACH + count);
    whitener->vector->correlate(white, count, whitener->quick_taps, whitener->quick_order + 1,
                                memory->samples + OTO_QUICK_REACH - whitener->quick_order);
}
