/* Xrun recovery. An xrun may or may not move the round trip, so the gain drops to a floor until the
 * canceller is verified. One that lines up takes power out of the microphone signal; one that does
 * not adds power. The gain follows that ratio, the echo return loss enhancement (ERLE), in the band
 * where the path is strongest: after a harmless xrun it is back within some tens of milliseconds,
 * and after a shift it stays near the floor until the recovery times out and holds, for the control
 * thread to measure the loop again. */
#include "recovery.h"

/* All per millisecond. The ramp carries the gain up to where the feedback can be seen. */
static const float RAMP_DB = 0.3f, DB_PER_DB = 0.6f, MAX_STEP_DB = 4, FADE_DB = 4;
/* The bare loop is unstable from about this far above the floor. For each dB beyond, the canceller
 * must remove REQUIRED_ERLE dB, which one that is off by a whole cycle of the path's resonance
 * cannot. */
static const float UNSTABLE_DB = 8, REQUIRED_ERLE = 0.35f;
static const float RESERVE_DB = 15; /* to be verified beyond the full gain */
static const float TIMEOUT_MS = 150, TIMEOUT_TRIPS = 3;
static const float DIVERGED = 1.5f; /* cancelled over microphone power */
static const float GROWTH = 100;    /* growth in power while it stays diverged */
static const float SILENT = 1e-3f;

void oto_recovery_init(oto_recovery *recovery, int rate_hz) {
    const float hop_ms = 1000.0f * OTO_HOP / (float)rate_hz;
    *recovery = (oto_recovery){.rate_hz = (float)rate_hz,
                               .hop_ms = hop_ms,
                               .rise = oto_from_db(MAX_STEP_DB * hop_ms),
                               .fade = oto_from_db(-FADE_DB * hop_ms),
                               .share = 1};
}

void oto_recovery_set_band(oto_recovery *recovery, float centre_hz) {
    const double angle = 2 * OTO_PI * oto_clamp(centre_hz / recovery->rate_hz, 0.005f, 0.45f);
    const double width = sin(angle) / 4; /* Q = 2 */
    recovery->pathless = centre_hz == 0;
    recovery->b0 = (float)(width / (1 + width));
    recovery->a1 = (float)(-2 * cos(angle) / (1 + width));
    recovery->a2 = (float)((1 - width) / (1 + width));
}

static void start_verifying(oto_recovery *recovery, int round_trip) {
    if (recovery->mode != OTO_BRAKE_JUDGE || recovery->share == 1)
        recovery->verifying_ms = 0;
    recovery->mode = OTO_BRAKE_JUDGE;
    recovery->restored_db = 0;
    recovery->settling = round_trip + OTO_HOP;
}

void oto_recovery_set_mode(oto_recovery *recovery, oto_brake_mode mode, int round_trip) {
    if (mode == OTO_BRAKE_RESUME && recovery->disturbed) {
        start_verifying(recovery, round_trip);
    } else if (mode == OTO_BRAKE_RESUME || mode == OTO_BRAKE_FREE) {
        recovery->mode = OTO_BRAKE_FREE;
    } else if (mode == OTO_BRAKE_HOLD) {
        recovery->mode = OTO_BRAKE_HOLD;
        recovery->disturbed = false;
    } else if (recovery->mode == OTO_BRAKE_HOLD) {
        recovery->disturbed = true;
    } else if (recovery->floor > 0) {
        start_verifying(recovery, round_trip);
    }
}

static void measure(const oto_recovery *recovery, oto_band_meter *meter, const float *hop) {
    meter->power = 1e-24f;
    for (int i = 0; i < OTO_HOP; i++) {
        float x = hop[i];
        for (int section = 0; section < 2; section++) {
            float *state = meter->state[section], y = recovery->b0 * x + state[0];
            state[0] = state[1] - recovery->a1 * y;
            state[1] = -recovery->b0 * x - recovery->a2 * y;
            x = y;
        }
        meter->power += x * x;
    }
    meter->mean_power += oto_min(recovery->hop_ms / 4, 1) * (meter->power - meter->mean_power);
}

/* Returns the share of the gain that has been restored. */
static float verify(oto_recovery *recovery, float gain, int round_trip) {
    const float timeout_ms =
        TIMEOUT_MS + TIMEOUT_TRIPS * 1000 * (float)round_trip / recovery->rate_hz;
    const float full_db = 20 * log10f(oto_max(gain / recovery->floor, 1));
    if (recovery->settling > 0) {
        recovery->settling -= OTO_HOP;
    } else {
        float erle_db = 10 * log10f(recovery->mic.power / recovery->cancelled.power);
        float required_db =
            REQUIRED_ERLE * oto_max(oto_min(recovery->restored_db, full_db) - UNSTABLE_DB, 0);
        float step_db =
            oto_clamp(RAMP_DB + DB_PER_DB * (erle_db - required_db), -MAX_STEP_DB, MAX_STEP_DB);
        recovery->restored_db = oto_max(recovery->restored_db + step_db * recovery->hop_ms, 0);
        recovery->verifying_ms += recovery->hop_ms;
    }
    if (recovery->restored_db >= full_db + RESERVE_DB)
        recovery->mode = OTO_BRAKE_FREE;
    else if (recovery->verifying_ms > (recovery->restored_db < full_db ? 1 : 2) * timeout_ms)
        recovery->mode = OTO_BRAKE_HOLD;
    return oto_from_db(oto_min(recovery->restored_db - full_db, 0));
}

void oto_recovery_update(oto_recovery *recovery, const float *mic, const float *cancelled,
                         float gain, bool ringing, int round_trip) {
    if (recovery->floor > 0) {
        measure(recovery, &recovery->mic, mic);
        measure(recovery, &recovery->cancelled, cancelled);
        /* Not every host reports its xruns. */
        bool diverged = recovery->cancelled.mean_power > DIVERGED * recovery->mic.mean_power;
        if (!diverged || recovery->mode != OTO_BRAKE_FREE)
            recovery->converged_power = recovery->cancelled.mean_power;
        bool growing = recovery->cancelled.mean_power > GROWTH * recovery->converged_power;
        if (recovery->mode == OTO_BRAKE_FREE && diverged && (ringing || growing))
            start_verifying(recovery, round_trip);
    }
    if (recovery->mode == OTO_BRAKE_HOLD)
        recovery->share = recovery->share > SILENT ? recovery->share * recovery->fade : 0;
    else if (recovery->mode == OTO_BRAKE_JUDGE || recovery->share < 1)
        recovery->share =
            oto_min(recovery->mode == OTO_BRAKE_JUDGE ? verify(recovery, gain, round_trip) : 1,
                    oto_max(recovery->share, SILENT) * recovery->rise);
}
