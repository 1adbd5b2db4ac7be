"""The default canceller in float64 and textbook algebra. Filters are first tap first here."""

import numpy as np
from scipy.linalg import solve, solve_toeplitz, toeplitz

HOP, CYCLE, LIGHT_LOAD = 16, 8, 0.3
# kalman.c
NOISE_MEMORY_S, LEAST_OF_SOUND, LEAST_OF_REGRESSOR = 0.0018, 1e-6, 1e-3
FAKED, HARMLESS, LOOP_MEMORY_S, TONAL_MEMORY_S = 0.05, 0.04, 0.05, 0.5
# whitener.c: the fits are (window in s, skew, floor)
SLOW_ORDER_S, QUICK_ORDER, CLEARANCE = 0.006, 20, 4
SLOW_FIT, QUICK_FIT = (0.064, 2, 1e-5), (0.012, 2.5, 1e-3)
# weighting.c
BANDS, BAND_LAGS, WEIGHTING_TAPS, TONAL_LAGS = 48, 32, 31, 128
LEFTOVER_MEMORY_S, CHANCE, RISKY = 0.094, 1.1, 0.5
TONAL, LOW, LOW_AND_TONAL, LOWEST, LOW_HZ, LOWEST_HZ = 3, 8, 80, 3000, 1200, 150
SIEVE_TONAL, SIEVE_MOST, LASTING, LOW_DOUBT_UNFOUNDED = 0.15, 0.1, 0.001, 0.9
# change.c: the tests are (memory in s, threshold, its rise with tonality, response, levelled)
ECHO_TESTS = (0.006, 6.5, 0.3, 60, True), (0.05, 5, 0.3, 20), (0.25, 4, 0.3, 10)
TAP_TESTS = (0.025, 4.5, 1, 10), (0.375, 3, 1, 10)
ECHO_DELAYS, ECHO_WEIGHT = np.arange(-2, 14), 0.9
MOST_LIKE_PATH, MOST_LOOP_POWER_A_TAP, URGENT_LIKE_PATH, URGENT_BY_TAP = 0.1, 0.05, 1e-4, 1e-5
# belief.c
PRIOR_POWER, PRIOR_FLAT_MS, PRIOR_DB_PER_MS, PRIOR_LEAST = 4, 2.25, 12.3, 0.01
SHELF_HZ, SHELF, DEEP_SHELF_HZ, DEEP_SHELF = 1500, 0.2, 380, 0.02
RESTING, YOUNG, YOUTH_S, TREND, TREND_S, TREND_LEAST = 1.6e-5, 2, 0.2, 0.01, 1.5, 0.01
ECHO_DECAY_A_MS, ENVELOPE_DECAY_A_MS, UNLIKE, UNLIKE_IN_COLOUR = 0.034, 0.185, 0.2, 0.5
ROUNDING, ROUNDING_A_SECOND, SHRINK, ENVELOPE_TAPS, SHRINK_TAPS = 1e-5, 5e-8, 0.7, 7, 11
# steadiness.c
STEADY_LAG_S, STEADY_MEMORY_S = 0.04, 0.1
# tail.c
TAIL_PART, TAIL_MEMORY_S, TAIL_PRIOR = 64, 10, 2e-5
TAIL_TONAL, TAIL_STEADY, TAIL_DOUBTFUL, TAIL_CLEAR, PEAKINESS = 30, 1e4, 10, 2, 4


def hop_matrix(signal, taps):
    """Row n holds the `taps` samples that meet a filter at sample n of the signal's last hop."""
    return toeplitz(signal[-HOP:], signal[-HOP::-1][:taps])


def latest(signal, taps, count):
    """The last `count` samples of the signal through a filter."""
    return np.convolve(signal[-(count + len(taps) - 1) :], taps, "valid")


def pushed(past, hop):
    return np.concatenate([past[HOP:], hop])


def autocorrelation(signal, lags):
    return np.correlate(np.concatenate([signal, np.zeros(lags - 1)]), signal, "valid")


def error_filter(lags):
    return np.concatenate([[1], -solve_toeplitz(lags[:-1], lags[1:])])


def local_power(taps, width):
    return np.convolve(taps**2, np.ones(width) / width, "same")


def below(hz, corner_hz, order):
    return 1 / (1 + (hz / corner_hz) ** order)


class Whitener:
    """A slow, long predictor of the cancelled signal, then a quick, short one."""

    def __init__(self, rate_hz, loop):
        self.rate_hz = rate_hz
        self.quick_order = min(QUICK_ORDER, loop - CLEARANCE)
        self.slow_order = min(int(SLOW_ORDER_S * rate_hz) - 1, loop - CLEARANCE - self.quick_order)

    def fit(self, cancelled, slow_too):
        if slow_too:
            self.slow = self.predict(cancelled, [1], self.slow_order, *SLOW_FIT)
        quick = self.predict(cancelled, self.slow, self.quick_order, *QUICK_FIT)
        return np.convolve(self.slow, quick)

    def predict(self, signal, prefilter, order, window_s, skew, floor):
        length = round(window_s * self.rate_hz)
        window = np.sin(np.pi * ((np.arange(length) + 0.5) / length) ** skew)
        lags = autocorrelation(window * latest(signal, prefilter, length), order + 1)
        lags[0] += floor * lags[0] + 1e-30
        return error_filter(lags)


class Weighting:
    """Measures tonality at lags beyond the path, and discounts the bands that have it."""

    def __init__(self, rate_hz, path_end):
        places, lags = (np.arange(BANDS) + 0.5) / BANDS, np.arange(BAND_LAGS)
        self.low, self.lowest = (below(places * rate_hz / 2, hz, 8) for hz in (LOW_HZ, LOWEST_HZ))
        self.cosines = np.cos(np.pi * np.outer(lags, places))
        self.lag_window = np.cos(np.pi * lags / (2 * BAND_LAGS)) ** 2
        self.kept = 1 - HOP / rate_hz / LEFTOVER_MEMORY_S
        self.past = np.zeros(TONAL_LAGS + path_end + HOP)
        self.correlation = self.chance = self.heard = self.heard_tonal = 0
        self.tonality = self.peak_doubt = 0
        self.taps = self.sieve = np.ones(1)

    def listen(self, errors):
        self.past = pushed(self.past, errors)
        products = np.correlate(self.past[: TONAL_LAGS + HOP - 1], errors, "valid")
        oldest = self.past[:TONAL_LAGS]
        self.correlation = self.kept * self.correlation + products
        self.chance = self.kept**2 * self.chance + (errors @ errors) * (oldest @ oldest)

    def spectrum(self, lags):
        return np.maximum(2 * (lags * self.lag_window) @ self.cosines - lags[0], 0)

    def design(self, mean, covariance, gain):
        leftover = self.spectrum(autocorrelation(self.correlation, BAND_LAGS))
        tonal = np.clip(leftover / (self.chance + 1e-3) - CHANCE, 0, 1e3)
        loop = gain**2 * self.spectrum(autocorrelation(mean, BAND_LAGS))
        doubt = gain**2 * self.spectrum(np.array([covariance.trace(k) for k in range(BAND_LAGS)]))
        risk = ((1 - self.lowest) / RISKY) ** 2 * (loop**2 + doubt**2)
        discount = LOW * self.low + (TONAL + LOW_AND_TONAL * self.low) * tonal
        inflation = 1 + LOWEST * self.lowest + discount / (1 + risk)
        self.taps = error_filter(self.cosines[:WEIGHTING_TAPS] @ inflation)
        self.taps /= np.exp(np.log(inflation).mean() / 2)
        self.tonality = tonal.mean()
        self.peak_doubt = np.max(doubt * (1 - LOW_DOUBT_UNFOUNDED * self.low))

        self.heard = (1 - LASTING) * self.heard + 1 / inflation
        self.heard_tonal = (1 - LASTING) * self.heard_tonal + tonal / inflation
        faked = np.minimum(SIEVE_TONAL * (self.heard_tonal / self.heard) ** 2, SIEVE_MOST)
        suspect = np.minimum(faked / (loop + 1e-20), 1)
        dropped = np.maximum(self.low * suspect**2, self.lowest)
        half = self.lag_window * (self.cosines @ (1 - dropped)) / BANDS
        self.sieve = np.concatenate([half[:0:-1], half])


class Steadiness:
    """The squared correlation of the sound's slope with itself, long before."""

    def __init__(self, rate_hz):
        self.lag, self.kept = round(STEADY_LAG_S * rate_hz), 1 - HOP / rate_hz / STEADY_MEMORY_S
        self.correlation = self.powers = 0

    def update(self, cancelled):
        slope = np.diff(cancelled[-(self.lag + HOP + 1) :])
        now, then = slope[-HOP:], slope[:HOP]
        products = np.correlate(slope[: 2 * HOP - 1], now, "valid")
        self.correlation = self.kept * self.correlation + products
        self.powers = self.kept * self.powers + np.array([now @ now, then @ then])
        return min(2 * np.mean(self.correlation**2) / (self.powers.prod() + 1e-60), 1)


class ChangeTest:
    """Sums correlations of error and regressor, and takes what exceeds chance for a change."""

    def __init__(self, hop_s, memory_s, threshold, tonal, response, levelled=False):
        self.leak, self.threshold = hop_s / memory_s, threshold
        self.tonal, self.response, self.levelled = tonal, response, levelled
        self.sums = self.chance = self.slope = 0

    def variance(self, products, information, tonality, average):
        kept = 1 - self.leak
        weight = 1 / np.sqrt(information + 1e-3) if self.levelled else 1
        self.sums = kept * self.sums + weight * products
        self.chance = kept**2 * self.chance + weight**2 * information
        self.slope = kept * self.slope + weight * information
        excess = average(self.sums**2) - self.chance * self.threshold * (1 + self.tonal * tonality)
        return self.response * self.leak * np.maximum(excess, 0) / (self.slope**2 + 1e-20)


def over_echoes(squares):
    return np.average(squares, weights=ECHO_WEIGHT ** np.abs(ECHO_DELAYS))


def over_nearby_taps(squares):
    triangle = np.convolve(np.ones(HOP + 1), np.ones(HOP)) - 0.5
    return np.convolve(squares, triangle / triangle.sum())[HOP : HOP + len(squares)]


class Belief:
    """The path's mean and covariance, and the ways in which the covariance grows."""

    def __init__(self, rate_hz, states, lead, gain):
        self.hop_s, self.gain, self.taps = HOP / rate_hz, gain, np.arange(states)
        self.per_ms = rate_hz / 1000
        places = (np.arange(256) + 0.5) / 256
        deep, low = (below(places * rate_hz / 2, hz, 6) for hz in (DEEP_SHELF_HZ, SHELF_HZ))
        power = low * (DEEP_SHELF**2 * deep + SHELF**2 * (1 - deep)) + 1 - low
        self.shelf = toeplitz(np.cos(np.pi * np.outer(self.taps, places)) @ power / len(places))
        late_ms = np.maximum((self.taps - lead) / self.per_ms - PRIOR_FLAT_MS, 0)
        deviation = 10 ** (-PRIOR_DB_PER_MS * late_ms / 20) + PRIOR_LEAST
        self.by_tap, self.like_path = PRIOR_POWER / self.per_ms * (deviation / gain) ** 2, 0
        self.mean, self.settled = np.zeros(states), np.zeros(states)
        self.covariance = np.zeros((states, states))
        self.age_s = self.undrifted_s = 0
        self.echo_tests = [ChangeTest(self.hop_s, *test) for test in ECHO_TESTS]
        self.tap_tests = [ChangeTest(self.hop_s, *test) for test in TAP_TESTS]

    def listen(self, regressor, errors, tonality):
        """Look for a change of path. Returns whether it must be acted on at once."""
        x = hop_matrix(regressor, len(self.mean))
        gradient, feedback = x.T @ errors, x @ self.mean
        echoes = np.correlate(gradient, self.mean, "full")[len(self.mean) - 1 + ECHO_DELAYS]
        seen = echoes, feedback @ feedback, tonality, over_echoes
        self.like_path += min(sum(test.variance(*seen) for test in self.echo_tests), MOST_LIKE_PATH)
        information = regressor @ regressor * HOP / (len(self.mean) + HOP)
        for test in self.tap_tests:
            found = test.variance(gradient, information, tonality, over_nearby_taps)
            self.by_tap += np.minimum(found, MOST_LOOP_POWER_A_TAP / self.gain**2)
        self.age_s += self.hop_s
        self.undrifted_s += self.hop_s
        return self.like_path > URGENT_LIKE_PATH or self.by_tap.max() * self.gain**2 > URGENT_BY_TAP

    def drift(self):
        """P += Q: echoes of the path, noise under its envelope, its trend, and taps in doubt."""
        h, elapsed_s, energy = self.mean, self.undrifted_s, self.mean @ self.mean
        share = self.like_path + elapsed_s * (RESTING + YOUNG * np.exp(-self.age_s / YOUTH_S))
        decay = ECHO_DECAY_A_MS ** (1 / self.per_ms)
        copies = np.tril(toeplitz(h))
        echoes = (copies * (1 - decay) * decay**self.taps) @ copies.T

        taper = ENVELOPE_DECAY_A_MS ** (self.taps / self.per_ms)
        envelope = np.maximum.accumulate(local_power(h, ENVELOPE_TAPS) / taper) * taper
        colour = toeplitz(autocorrelation(h, len(h)) * taper / (energy + 1e-30))
        colour = (1 - UNLIKE_IN_COLOUR) * colour + UNLIKE_IN_COLOUR * self.shelf
        unlike = UNLIKE * np.sqrt(np.outer(envelope, envelope)) * colour

        self.settled += min(elapsed_s / min(TREND_S, 0.1 * self.age_s), 1) * (h - self.settled)
        moved = h - self.settled
        trend = np.outer(moved, moved) * energy / (moved @ moved + TREND_LEAST * energy + 1e-30)

        by_tap = np.sqrt(np.outer(self.by_tap, self.by_tap)) * self.shelf
        floor = ROUNDING * (share * envelope + self.by_tap)
        floor += ROUNDING_A_SECOND * elapsed_s / self.gain**2
        self.covariance += share * (echoes + unlike) + TREND * elapsed_s * trend + by_tap
        self.covariance += np.diag(floor)
        self.by_tap, self.like_path, self.undrifted_s = np.zeros(len(h)), 0, 0

    def observe(self, x, errors, twice):
        """The Kalman update, for noise of unit variance. Returns its load."""
        px = self.covariance @ x.T
        load = np.trace(x @ px)
        kalman_gain = solve(x @ px + np.eye(HOP), px.T).T
        self.mean = self.mean + kalman_gain @ errors
        covariance = (
            self.covariance - (2 if twice and load < LIGHT_LOAD else 1) * kalman_gain @ px.T
        )
        self.covariance = (covariance + covariance.T) / 2
        return load

    def shrunk(self):
        lost = self.covariance.diagonal() / (local_power(self.mean, SHRINK_TAPS) + 1e-30)
        return self.mean * np.clip(1 - SHRINK * lost, 0, 1)


class Tail:
    """The room's echoes: a long average of the gradient, used where it stands clear of noise."""

    def __init__(self, rate_hz, states, length, gain):
        self.kept, self.prior = 1 - HOP / rate_hz / TAIL_MEMORY_S, TAIL_PRIOR / gain**2
        self.feedback, self.regressor = np.zeros(states + HOP), np.zeros(length + HOP)
        self.taps, self.shares = np.zeros(length), np.ones(length)
        self.information = self.variance = 0

    def adapt(self, path, feedback, errors, weighting, steady, trust):
        scale = 1 / (PEAKINESS * path @ path + 1e-30)
        self.feedback = pushed(self.feedback, feedback)
        newest = scale * np.correlate(self.feedback[:-1], path, "valid")
        self.regressor = pushed(self.regressor, newest)
        slowing = TAIL_TONAL * weighting.tonality + TAIL_STEADY * steady**2
        weight = trust / (1 + slowing + TAIL_DOUBTFUL * weighting.peak_doubt)
        gained = weight * scale * feedback @ feedback
        self.information = self.kept * self.information + gained
        step = 1 / (self.information + 1 / self.prior)
        errors = step * weight * errors
        self.variance *= max(1 - 2 * step * gained, 0)
        self.variance += (newest @ newest) * np.mean(errors**2)
        unsubtracted = step * gained * (1 - self.shares) * self.taps
        self.taps += hop_matrix(self.regressor, len(self.taps)).T @ errors - unsubtracted
        powers = np.mean(self.taps.reshape(-1, TAIL_PART) ** 2, axis=1)
        shares = 1 - TAIL_CLEAR * self.variance / ((powers + powers.mean()) / 2 + 1e-30)
        self.shares = np.repeat(np.maximum(shares, 0), TAIL_PART)
        return trust * self.shares * self.taps


def cancel(mic, played, *, rate_hz, states, lead, tail_taps, loop, gain):
    """Returns the cancelled signal and the last filter. `played` is delayed to meet tap 0, which
    lies `loop` samples after the canceller's output and `lead` samples before the path."""
    hop_s, silence = HOP / rate_hz, 4096
    mic, played = (np.pad(signal.astype(float), (silence, 0)) for signal in (mic, played))
    direct, cancelled = np.zeros(len(mic)), np.zeros(len(mic))
    whitener, weighting = Whitener(rate_hz, loop), Weighting(rate_hz, loop + states)
    belief, tail = Belief(rate_hz, states, lead, gain), Tail(rate_hz, states, tail_taps, gain)
    steadiness, path, room = Steadiness(rate_hz), np.zeros(states), np.zeros(tail_taps)
    noise_power = loop_power = tonality = trust = load_a_power = skipped = 0

    for hop, end in enumerate(range(silence + HOP, len(mic) + 1, HOP)):
        now = slice(end - HOP, end)
        direct[now] = mic[now] - latest(played[: end - states], room, HOP)
        cancelled[now] = direct[now] - latest(played[:end], path, HOP)

        white = whitener.fit(cancelled[:end], slow_too=hop % CYCLE == 0)
        regressor = latest(played[:end], white, states + HOP)
        feedback = hop_matrix(regressor, states) @ belief.mean
        errors = latest(direct[:end], white, HOP) - feedback
        error_power, sent_power = np.mean(errors**2), np.mean(regressor**2) / gain**2
        noise_power += min(hop_s / NOISE_MEMORY_S, 1) * (error_power - noise_power)
        noise = max(error_power, noise_power) + LEAST_OF_REGRESSOR * sent_power + 1e-24
        noise += LEAST_OF_SOUND * np.mean(cancelled[now] ** 2)
        weighting.listen(errors / np.sqrt(noise))
        surprise = np.mean(feedback**2) - sent_power * loop_power
        loop_power += surprise / (sent_power + 0.1 * noise) * hop_s / LOOP_MEMORY_S

        weighted = np.convolve(white, weighting.taps) / np.sqrt(noise)
        regressor = latest(played[:end], weighted, states + HOP - 1)
        x = hop_matrix(regressor, states)
        errors = latest(direct[:end], weighted, HOP) - x @ belief.mean
        urgent = belief.listen(regressor, errors, weighting.tonality)
        if urgent or hop % CYCLE == CYCLE // 2:
            belief.drift()
        steady = steadiness.update(cancelled[:end])
        room = tail.adapt(belief.mean, x @ belief.mean, errors, weighting, steady, trust)
        power, twice = regressor @ regressor / (states + HOP), skipped
        skipped = hop % 2 == 0 and load_a_power * power < LIGHT_LOAD / 2 and not urgent
        if skipped:
            belief.mean = belief.mean + belief.covariance @ x.T @ errors
        else:
            load_a_power = (belief.observe(x, errors, twice) + LIGHT_LOAD * 1e-3) / (power + 1e-20)
        if hop % (CYCLE // 2) == 2:
            weighting.design(belief.mean, belief.covariance, gain)

        memory_s = min(TONAL_MEMORY_S, belief.age_s + 0.1)
        tonality += hop_s / memory_s * (max(weighting.tonality, steady) - tonality)
        trust = 1 - min(min(FAKED * tonality, HARMLESS) / (loop_power + 1e-20), 1) ** 4
        path = trust * np.convolve(belief.shrunk(), weighting.sieve, "same")
    return cancelled[silence:], np.concatenate([path, room])
