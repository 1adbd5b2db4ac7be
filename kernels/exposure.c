/* A running mean may not pass the limit: the nearer it comes, the less is allowed just now. */
#include "exposure.h"

static const double MEAN_S = 15;
/* A mean that starts from silence lets MEAN_S seconds more through, so it aims this much lower to
 * keep every minute under the limit. */
static const double AIM = 60 / (60 + MEAN_S) * 0.95;
static const double BURST = 30; /* power allowed after silence, as a multiple of the limit */
/* A hop this far over what is allowed would use up the minute before a gentle fall had ended. */
static const double SUDDEN = 4;

void oto_exposure_init(oto_exposure *exposure, int rate_hz, float limit) {
    double hop_s = (double)OTO_HOP / rate_hz;
    *exposure = (oto_exposure){.limit_power = AIM * limit * limit,
                               .mean_weight = hop_s / MEAN_S,
                               .fall = oto_from_db(-30 * hop_s),
                               .plunge = oto_from_db(-1500 * hop_s),
                               .rise = oto_from_db(6 * hop_s),
                               .share = 1};
}

void oto_exposure_update(oto_exposure *exposure, float power, float hop_power) {
    if (exposure->limit_power == 0)
        return;
    exposure->mean_power += exposure->mean_weight * (power - exposure->mean_power);
    double allowed = exposure->limit_power + BURST * (exposure->limit_power - exposure->mean_power);
    bool sudden = hop_power > SUDDEN * allowed && hop_power > SUDDEN * exposure->limit_power;
    float change = power <= allowed ? exposure->rise : sudden ? exposure->plunge : exposure->fall;
    exposure->share = oto_clamp(exposure->share * change, 1e-5f, 1);
}
