import numpy as np
import pytest

from otoloop import Engine, load_config
from otoloop.benchmark.budget import delay_budget
from otoloop.benchmark.latency import summarise


def test_every_block_of_every_setup_is_counted(cli):
    grid = ["--config", "slms", "--config", "off", "--taps", 32, "--taps", 64, "--block", 10]
    report = cli("bench", *grid, "--set", "ears=2", "--seconds", 0.1, "--json").json
    assert [(row["config"], row["taps"]) for row in report["latency"]] == [
        ("slms", 32),
        ("slms", 64),
        ("off", None),
    ]
    for row in report["latency"]:
        assert row["deadline_us"] == 625
        assert sum(row["kernel"]["histogram"]) == sum(row["python"]["histogram"]) == 160
        assert row["kernel"]["max_us"] > 0


def test_the_tour_prints_its_tables(cli):
    printed = cli("bench", "--seconds", 0.05).out
    assert printed.count("ipnlms-l0") == 3 and "low-latency" in printed


def test_percentiles_and_shares():
    figures = summarise(np.r_[np.full(9980, 3.0), np.full(19, 30.0), 3000], deadline_us=1000)
    assert [figures[key] for key in ("median_us", "p99_us", "p999_us", "max_us")] == [
        3,
        3,
        30,
        3000,
    ]
    assert figures["p999_share"] == 0.03
    assert list(figures["histogram"][[3, 6, -1]]) == [9980, 19, 1]


@pytest.mark.parametrize("preset", ["default", "low-latency"])
def test_the_budget_is_the_delay_of_a_click(preset):
    config = load_config(preset, {"canceller": {"rule": "off"}})
    receiver = Engine(config, round_trip=48).process(0.01 * np.eye(1, 9000, 8000)[0])
    click_ms = (np.abs(receiver).argmax() - 8000) / 16
    assert delay_budget(config, 16_000, rig_ms=3)["total_ms"] == pytest.approx(3 + click_ms)


def test_conversion_comes_out_of_the_padding():
    budget = delay_budget(load_config("slms"), 48_000, rig_ms=3)
    assert budget["conversion_ms"] > 0.1 and budget["total_ms"] == pytest.approx(8, abs=0.04)


@pytest.mark.parametrize("option", ["--block=0", "--taps=9999", "--seconds=1e9", "--rig-ms=-1"])
def test_oversized_settings_are_refused(cli, option):
    assert cli("bench", "--config", "slms", option).failed
