/* No level and no spectrum proves a howl: only that the input follows what is done to the output.
 * Two tests do that, jitter.c and interruption.c. This file decides what follows. */
#include "guard.h"

static const float SURE_BITS = 18, DEPTH = 0.03f, CALM_DEPTH = 0.008f, UNCOMPRESSED = 0.7f;
static const float CUT_DB = 8, FURTHER_DB = 5, SAME_HOWL_S = 0.3f;
static const float HOLD_S = 0.15f, RELEASE_DB_PER_S = 60, CALM_S = 4, BACKOFF = 4;
static const float INTERRUPTED = 0.01f, DEEPEST = 1e-5f, SETTLING_S = 0.012f;
static const float UNCURED_HOLD_S = 30, UNCURED_RELEASE_DB_PER_S = 3, MOST_BACKOFF = 32;

void oto_guard_init(oto_guard *guard, const oto_vector *vector, int rate_hz) {
    const float hop_s = (float)OTO_HOP / (float)rate_hz;
    *guard = (oto_guard){.hop_s = hop_s,
                         .since_cut_s = CALM_S,
                         .since_release_s = CALM_S,
                         .backoff = 1,
                         .cut = 1,
                         .share = 1};
    oto_jitter_init(&guard->jitter, vector, rate_hz);
    oto_interruption_init(&guard->interruption, &guard->jitter, rate_hz);
}

/* Compression gives back what it took as the howl dies, so the cut takes that too. How much a
 * saturated receiver took is not known, and shows only when the howl goes on. */
static void cut(oto_guard *guard, bool adapting, float further_db) {
    if (guard->since_cut_s < SAME_HOWL_S) {
        further_db += FURTHER_DB;
    } else { /* a howl that soon returns is held down for longer, and released more slowly */
        const bool returned = guard->since_release_s < CALM_S;
        guard->backoff = returned ? oto_min(BACKOFF * guard->backoff, MOST_BACKOFF) : 1;
        guard->howls++;
    }
    const float share = guard->compression * oto_from_db(-CUT_DB - further_db);
    guard->cut = oto_max(guard->cut * share, DEEPEST);
    guard->hold_s = guard->backoff * (adapting ? HOLD_S : UNCURED_HOLD_S);
    guard->release = oto_from_db(
        guard->hop_s * (adapting ? RELEASE_DB_PER_S / guard->backoff : UNCURED_RELEASE_DB_PER_S));
    guard->since_cut_s = guard->since_release_s = 0;
}

static void release(oto_guard *guard) {
    guard->since_cut_s = oto_min(guard->since_cut_s + guard->hop_s, CALM_S);
    if (guard->hold_s > 0)
        guard->hold_s -= guard->hop_s;
    else if (guard->cut < 1)
        guard->cut = oto_min(guard->cut * guard->release, 1);
    else
        guard->since_release_s = oto_min(guard->since_release_s + guard->hop_s, CALM_S);
}

void oto_guard_update(oto_guard *guard, const oto_guard_view *view) {
    oto_jitter *jitter = &guard->jitter;
    const float delay_s = (float)view->delay * guard->hop_s / OTO_HOP;
    if (guard->interruption.left_s == 0)
        guard->compression = view->limited * exp2f(-oto_max(view->squeeze_db, 0) / 6.02f);
    const bool calm =
        view->adapting && guard->compression > UNCOMPRESSED && guard->since_release_s == CALM_S;
    const oto_risk risk = view->limiting ? OTO_LIMITED : calm ? OTO_CALM : OTO_EXPOSED;
    oto_jitter_update(jitter, view->input, view->delay, view->loop, calm ? CALM_DEPTH : DEPTH);
    const bool died =
        oto_interruption_update(&guard->interruption, jitter, view->input, delay_s, risk);
    const bool interrupted = guard->interruption.left_s > 0;

    if (died)
        cut(guard, view->adapting, FURTHER_DB);
    else if (interrupted)
        jitter->evidence = 0;
    else if (guard->since_cut_s < delay_s + SETTLING_S) /* the cut has yet to be heard */
        jitter->evidence = SURE_BITS / 2;
    else if (jitter->evidence > SURE_BITS)
        cut(guard, view->adapting, 0);
    release(guard);
    guard->testing = interrupted || jitter->evidence > SURE_BITS / 3;
    guard->share = guard->cut * (interrupted ? INTERRUPTED : 1);
}
