"""The five rules of Lee, Rao and Garudadri (2017), against the paper's equations in NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from kernel.scenes import ROUND_TRIP, RULES, closed_loop, delayed, error_db, filtered, noise, speech
from otoloop import load_config

BARE = {"whitener": [1], "band_limit": [1]}


def proportions(weights, settings):
    """The diagonal of P: equations 5 to 9, 18 and 19."""
    size = np.abs(weights)
    if settings.rule == "slms":
        size = (size + settings.c) ** (2 - settings.p)
    elif settings.rule == "pnlms":
        size = np.maximum(size, settings.floor * size.max())
    elif settings.rule == "ipnlms-l0":
        size = 1 - np.exp(-settings.beta * size)
    if settings.rule == "nlms" or not size.any():
        return 1
    if settings.rule in ("slms", "pnlms"):
        return size / size.mean()
    # Equation 8 is printed with (1 − α)/L, under which the shares would not average 1.
    return (1 - settings.alpha) / 2 + (1 + settings.alpha) * size / (2 * size.mean())


def paper(mic, played, settings, hop):
    """Equations 1 to 4, with the steps of `hop` samples taken together."""

    def regressors(signal):
        return sliding_window_view(np.pad(signal, (settings.taps - 1, 0)), settings.taps)[:, ::-1]

    limited = filtered(played, settings.band_limit)
    u, u_f = regressors(limited), regressors(filtered(limited, settings.whitener))
    d_f = filtered(mic, settings.whitener)
    w, steps, power, cancelled = np.zeros(settings.taps), 0, 0, np.zeros(len(mic))
    for n in range(len(mic)):
        cancelled[n] = mic[n] - w @ u[n]
        e_f = d_f[n] - w @ u_f[n]
        power += (1 - settings.forgetting) * (u_f[n, 0] ** 2 + e_f**2 - power)
        steps += settings.step / (settings.taps * power + settings.epsilon) * e_f * u_f[n]
        if (n + 1) % hop == 0:
            w, steps = w + proportions(w, settings) * steps, 0
    return cancelled, np.convolve(w, settings.band_limit)


def run(rule, **keys):
    config = load_config(rule, {"canceller": {"exact": True, "assist": False} | keys})
    return closed_loop(noise(0.7), config, over_db=-3)


def assert_follows_the_paper(result):
    settings = result.config.canceller
    played = delayed(result.receiver, ROUND_TRIP)
    cancelled, path = paper(result.microphone, played, settings, 1 if settings.exact else 16)
    assert error_db(result.microphone - result.cancelled, result.microphone - cancelled) < -70
    assert error_db(result.engine.feedback_estimate()[ROUND_TRIP:], path) < -70


@pytest.mark.parametrize("keys", [{}, BARE, {"exact": False}], ids=["filtered", "bare", "by-hop"])
@pytest.mark.parametrize("rule", RULES)
def test_each_rule_follows_the_paper(rule, keys):
    assert_follows_the_paper(run(rule, **keys))


@pytest.mark.parametrize(
    ("rule", "keys"),
    [
        *[("slms", {"p": p, "c": 1e-3}) for p in (0.3, 1, 1.2, 1.8)],
        *[("slms", {"taps": taps, "c": 1e-3}) for taps in (1, 17, 1024)],
        ("slms", {"taps": 1024, "exact": False}),
        ("nlms", {"step": 0.05, "forgetting": 0.99, "epsilon": 1e-3}),
        ("nlms", {"whitener": [1, -0.5], "band_limit": np.hanning(18)[1:-1] / 8}),
        ("pnlms", {"floor": 0.2}),
        ("ipnlms", {"alpha": -0.5}),
        ("ipnlms-l0", {"alpha": 0.5, "beta": 200}),
    ],
)
def test_other_settings_follow_the_paper(rule, keys):
    assert_follows_the_paper(run(rule, **keys))


@pytest.mark.parametrize("exact", [True, False])
def test_slms_of_order_two_is_nlms(exact):
    nlms = run("nlms", exact=exact).receiver
    assert np.array_equal(run("slms", p=2, exact=exact).receiver, nlms)
    assert not np.array_equal(run("slms", exact=exact).receiver, nlms)


def test_slms_recovers_from_the_telephone_sooner_than_nlms():
    def recovery_s(rule):
        result = closed_loop(speech(16), rule, ["free", "phone@8"], over_db=3)
        after = result.curves["misalignment_db"][result.times_s >= 8]
        assert after[0] > -10
        return np.sum(after > -10) * result.frame_s

    assert recovery_s("slms") < 0.8 * recovery_s("nlms")


@pytest.mark.parametrize("over_db", [5, 12])
@pytest.mark.parametrize("exact", [True, False])
def test_lpc_whitening_does_not_lock_into_a_howl(exact, over_db):
    config = load_config("slms", {"canceller.lpc_order": 20, "canceller.exact": exact})
    result = closed_loop(speech(8), config, over_db=over_db)
    assert not result.curves["howling"][result.times_s > 4].any()
    assert result.summary["margin_db"] > 0


@pytest.mark.parametrize("preset", ["slms", "default"])
@pytest.mark.parametrize(
    ("rate_hz", "taps"), [(8000, 50), (16_000, 1024), (32_000, 200), (44_100, 276), (96_000, 600)]
)
def test_other_rates_and_lengths_learn_the_path(preset, rate_hz, taps):
    keys = {"taps": taps} | (BARE if preset == "slms" else {})  # the prefilters suit 16 kHz
    config = load_config(preset, {"rate_hz": rate_hz, "canceller": keys})
    result = closed_loop(noise(4 * rate_hz / 16_000, -60), config, over_db=0, round_trip=None)
    assert result.summary["asg_db"] > 10
    assert result.summary["howl_ms"] == 0


@pytest.mark.parametrize("preset", RULES)
def test_a_dc_offset_costs_no_stable_gain(preset):
    plain, offset = (closed_loop(speech(4) + dc, preset, over_db=3) for dc in (0, 0.01))
    assert offset.summary["asg_db"] > plain.summary["asg_db"] - 1


def test_the_assistance_ends_the_howl_of_a_cold_start():
    def howl_ms(assist):
        config = load_config("slms", {"canceller.assist": assist})
        summary = closed_loop(speech(3), config, over_db=15).summary
        return summary["start_howl_ms"] + summary["howl_ms"]

    assert howl_ms(True) <= 30 < howl_ms(False)


def test_exact_takes_no_assistance():
    assert np.array_equal(run("slms", assist=True).receiver, run("slms").receiver)
