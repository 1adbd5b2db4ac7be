/* A running mean may not pass the limit: the nearer it comes, the less is allowed just now. */
#include "sustained.h"

static const double MEAN_S = 15;
/* A mean that starts from silence lets MEAN_S seconds more through, so it aims this much lower to
 * keep every minute under the limit. */
static const double AIM = 60 / (60 + MEAN_S) * 0.95;
static const double BURST = 30; /* power allowed after silence, as a multiple of the limit */
/* A hop this far over what is allowed would use up the minute before a gentle fall had ended. */
static const double SUDDEN = 4;

void oto_sustained_init(oto_sustained *sustained, int rate_hz, float limit) {
    double hop_s = (double)OTO_HOP / rate_hz;
    *sustained = (oto_sustained){.limit_power = AIM * limit * limit,
                                 .mean_weight = hop_s / MEAN_S,
                                 .fall = oto_from_db(-30 * hop_s),
                                 .plunge = oto_from_db(-1500 * hop_s),
                                 .rise = oto_from_db(6 * hop_s),
                                 .share = 1};
}

void oto_sustained_update(oto_sustained *sustained, float power, float hop_power) {
    if (sustained->limit_power == 0)
        return;
    sustained->mean_power += sustained->mean_weight * (power - sustained->mean_power);
    double allowed =
        sustained->limit_power + BURST * (sustained->limit_power - sustained->mean_power);
    bool sudden = hop_power > SUDDEN * allowed && hop_power > SUDDEN * sustained->limit_power;
    float change = power <= allowed ? sustained->rise
                   : sudden         ? sustained->plunge
                                    : sustained->fall;
    sustained->share = oto_clamp(sustained->share * change, 1e-5f, 1);
}
