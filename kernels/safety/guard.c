/* A howl differs from a loud or tonal sound in one sure way: the input is the aid's own output, so
 * it follows the gain. Output that stays at the ceiling is cut at once. But compression, or a
 * receiver that saturates, holds a howl below the ceiling. So a high sound that keeps in step
 * with the output of one lap of the loop ago is tested: the gain dips in a random rhythm, and the
 * input must repeat it. A sound from outside fails within a dip or two, while they are slight. */
#include "guard.h"

static const float CEILING_S = 0.06f; /* at the ceiling for this long is too long */
static const float STEADY_S = 0.06f, STEADY_DB = 1, LONGEST_WAIT_S = 0.5f;
static const float QUIET_POWER = 1e-6f, LOUD_POWER = 0.01f; /* of the output */
static const float FIRST_DIP_DB = 0.7f, DIP_DB_A_POINT = 0.25f, DIP_DB_A_POWER = 12;
static const float ECHO_ERROR = 0.4f; /* as a share of the dip */
/* Past this output a receiver may saturate, and pass on a share of a dip that falls with power. */
static const float SATURATING_POWER = 0.002f;
static const float GAP_DB = 26, GAP_FALL_DB = 10, BETWEEN_GAPS_S = 2, STILL_DB = 0.05f,
                   LEVEL_DB = 0.4f;
enum { FIRST_SCORE = 1, MISS = 3, WORTH_A_GAP = 10, SURE = 22 };
static const float CUT = 0.4f, MILD_CUT = 0.85f, DEEPEST = 1e-5f, FALL_DB = 8;
static const float TRIAL_S = 0.05f;
static const float HOLD_S = 0.15f, INCURABLE_HOLD_S = 30, CALM_S = 4;
static const float RELEASE_DB_PER_S = 60, INCURABLE_RELEASE_DB_PER_S = 3, MAX_PATIENCE = 32;

void oto_guard_init(oto_guard *guard, int rate_hz) {
    const int spacing = oto_max_int(rate_hz / 16000, 1);
    *guard =
        (oto_guard){.hop_s = (float)OTO_HOP / (float)rate_hz,
                    .lowest_treble = (float)(2 - 2 * cos(2 * OTO_PI * 700 * spacing / rate_hz)),
                    .spacing = spacing,
                    .shortest_lap = (int)(0.008 * rate_hz / OTO_HOP),
                    .wait_s = STEADY_S,
                    .since_gap_s = BETWEEN_GAPS_S,
                    .dice = 1,
                    .calm_s = CALM_S,
                    .patience = 1,
                    .cut = 1,
                    .dip = 1,
                    .share = 1};
}

/* A cut soon after the last one is held for longer, and released more slowly. */
static void cut(oto_guard *guard, float share) {
    guard->cut = oto_max(guard->cut * share, DEEPEST);
    guard->patience = guard->calm_s < CALM_S ? oto_min(2 * guard->patience, MAX_PATIENCE) : 1;
    guard->hold_s = oto_max(HOLD_S * guard->patience, guard->hold_s);
    guard->release = oto_from_db(RELEASE_DB_PER_S * guard->hop_s / guard->patience);
    guard->calm_s = guard->ceiling_s = 0;
    guard->howls++;
}

static void prove(oto_guard *guard, bool curable) {
    guard->trial_s = 0;
    guard->proven_howls++;
    if (!curable) {
        guard->hold_s = INCURABLE_HOLD_S * guard->patience;
        guard->release = oto_from_db(INCURABLE_RELEASE_DB_PER_S * guard->hop_s);
    }
}

static void end_test(oto_guard *guard, float wait_s) {
    guard->testing = false;
    guard->wait_s = guard->steady_s + wait_s;
}

static void convict(oto_guard *guard, const oto_guard_view *view, float excess_db) {
    /* The stage gives back what it took as the howl dies. */
    cut(guard, CUT * oto_from_db(-excess_db - view->squeeze_db));
    prove(guard, view->curable);
    end_test(guard, 0);
}

/* In a howl the path's ratio stands through a dip, however the stage moves the gain meanwhile.
 * Through a saturated receiver the input only leans the dip's way, and so does a tone from outside
 * with a little feedback. A short gap tells those two apart: only the howl dies in it. */
static void judge(oto_guard *guard, const oto_guard_view *view, float rise_db, float drift_db) {
    const float step_db = guard->dips_db[2] - guard->dips_db[1];
    if (guard->dips_db[0] == GAP_DB) {
        if (guard->dips_db[2] != GAP_DB)
            return;
        const float fall_db = guard->gap_from_db - guard->level_db; /* in two laps */
        if (fall_db > GAP_FALL_DB) {
            convict(guard, view, oto_max(GAP_DB - FALL_DB - fall_db / 4, 0));
        } else {
            end_test(guard, 0);
            guard->since_gap_s = 0;
        }
        return;
    }
    if (step_db == 0)
        return;
    if (guard->saturated)
        guard->score += rise_db / step_db * guard->echoed_power > SATURATING_POWER / 8 ? 1 : -MISS;
    else
        guard->score += fabsf(drift_db / step_db) < ECHO_ERROR ? 2 : -MISS;
    if (guard->score >= SURE)
        convict(guard, view, 0);
    else if (guard->score < 0)
        end_test(guard, oto_min(guard->steady_s, LONGEST_WAIT_S));
}

/* Dips, and the pauses between them, last one lap or two. */
static void plan_dip(oto_guard *guard) {
    float *dips_db = guard->dips_db;
    guard->dice = guard->dice * 1664525u + 1013904223u;
    const bool flips = dips_db[0] == dips_db[1] || guard->dice >> 31;
    dips_db[2] = dips_db[1];
    dips_db[1] = dips_db[0];
    if (guard->testing && dips_db[0] == GAP_DB)
        return;
    if (!guard->testing || (flips && dips_db[0] > 0)) {
        dips_db[0] = 0;
    } else if (guard->saturated && guard->score >= WORTH_A_GAP) {
        dips_db[0] = GAP_DB;
        guard->gap_from_db = guard->level_db;
    } else if (flips) {
        dips_db[0] = FIRST_DIP_DB + DIP_DB_A_POINT * (float)guard->score +
                     (guard->saturated ? DIP_DB_A_POWER * guard->echoed_power : 0);
    }
}

/* Only the stage or the receiver can hold a howl below the ceiling. Where the stage or a canceller
 * is at work, the receiver is suspected in every other test at most, and only of a level sound. */
static void consider_test(oto_guard *guard, const oto_guard_view *view) {
    const float power = guard->echoed_power;
    const bool in_turn = !guard->saturated && guard->wait_s > STEADY_S;
    guard->saturated = power > SATURATING_POWER && guard->since_gap_s >= BETWEEN_GAPS_S;
    guard->score = FIRST_SCORE;
    if (view->squeeze_db > 1) {
        guard->testing = true;
        guard->saturated &= in_turn && guard->wobble_db < LEVEL_DB;
    } else if (view->curable) {
        guard->testing = power > LOUD_POWER && guard->wobble_db < STILL_DB;
    } else {
        guard->testing = power > SATURATING_POWER / 4;
    }
}

static float decibels(float power) { return 4.3429448f * logf(power + 1e-30f); }

static void end_lap(oto_guard *guard, const oto_guard_view *view) {
    const float power = guard->echoed_power;
    const float level_db = decibels(guard->treble), path_db = level_db - decibels(power);
    const float rise_db = level_db - guard->level_db, drift_db = path_db - guard->path_db;
    const bool high = guard->treble > guard->lowest_treble * guard->input;
    guard->level_db = level_db;
    guard->path_db = path_db;
    guard->wobble_db += (oto_min(fabsf(rise_db), 1) - guard->wobble_db) / 8;

    /* Unsteady laps count against it, but one alone does not hide a howl. */
    const float lap_s = (float)guard->hop * guard->hop_s;
    if (high && power > QUIET_POWER && fabsf(drift_db) < STEADY_DB) {
        guard->steady_s += lap_s;
    } else if (!guard->testing && guard->dips_db[1] + guard->dips_db[2] == 0) {
        guard->steady_s = oto_clamp(guard->steady_s - lap_s, 0, STEADY_S / 2);
        guard->wait_s = STEADY_S;
    }
    guard->since_gap_s = oto_min(guard->since_gap_s + lap_s, BETWEEN_GAPS_S);
    if (guard->trial_s > 0 && level_db < guard->trial_db - FALL_DB)
        prove(guard, view->curable);
    guard->trial_s = oto_max(guard->trial_s - lap_s, 0);

    if (guard->testing)
        judge(guard, view, rise_db, drift_db);
    else if (guard->steady_s > guard->wait_s && guard->ceiling_s == 0)
        consider_test(guard, view);
    plan_dip(guard);
    guard->input = guard->treble = 0;
    guard->hop = 0;
}

static void listen(oto_guard *guard, const oto_guard_view *view) {
    float edges[OTO_HOP];
    for (int i = 0; i < OTO_HOP; i++)
        edges[i] = view->input[i] - view->input[i - guard->spacing];
    guard->treble += oto_hop_dot(edges, edges);
    guard->input += oto_hop_dot(view->input, view->input);
    guard->output += oto_hop_dot(view->output, view->output);
    guard->peak *= 1 - 20 * guard->hop_s;
    for (int i = 0; i < OTO_HOP; i++)
        guard->peak = oto_max(fabsf(view->output[i]), guard->peak);

    /* A hop more for the gain's ramp and the air. A dip is timed so that its echo fills a lap. */
    const int delay = (view->delay + OTO_HOP / 2) / OTO_HOP + 1;
    const int lap = oto_max_int(delay, guard->shortest_lap);
    if (++guard->hop >= lap)
        end_lap(guard, view);
    if (guard->hop == lap - delay) {
        guard->echoed_power = guard->output / (float)(lap * OTO_HOP);
        guard->output = 0;
        guard->dip = guard->dips_db[0] > 0 ? oto_from_db(-guard->dips_db[0]) : 1;
    }
}

void oto_guard_update(oto_guard *guard, const oto_guard_view *view) {
    const oto_limiter *limiter = view->limiter;
    listen(guard, view);

    /* Time at the ceiling leaks away, so that a howl that beats or stutters still adds up. */
    float step = oto_limiter_active(limiter) ? guard->hop_s : -guard->hop_s / 2;
    guard->ceiling_s = oto_max(guard->ceiling_s + step, 0);
    if (guard->ceiling_s > CEILING_S) {
        const bool suspect = guard->steady_s > STEADY_S / 3; /* or else a loud sound, most likely */
        cut(guard, (suspect || !view->curable ? CUT : MILD_CUT) * limiter->envelope);
        guard->trial_s = suspect ? TRIAL_S : 0;
        guard->trial_db = guard->level_db;
    }

    if (guard->hold_s > 0)
        guard->hold_s -= guard->hop_s;
    else if (guard->cut == 1)
        guard->calm_s = oto_min(guard->calm_s + guard->hop_s, CALM_S);
    else if (guard->peak < 0.7f * limiter->ceiling && limiter->envelope == 1)
        guard->cut = oto_min(guard->cut * guard->release, 1);
    guard->share = guard->cut * guard->dip;
}
