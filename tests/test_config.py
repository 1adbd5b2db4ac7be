import re
from pathlib import Path

import numpy as np
import pytest
import yaml

from otoloop import Config, Engine, OtoloopError, load_config
from otoloop.config import preset_names
from otoloop.config.canceller import KEYS_OF_RULE, OWN_KEYS, Canceller
from otoloop.settings import describe

STORED = Path(__file__).parent / "stored" / "format-1" / "config.yaml"
KEYS = describe(Config)
SECTIONS = {key.rpartition(".")[0] for key in KEYS}
FREE_TEXT = {"canceller.start_path", "post.method", "post.input", "post.guides", "post.options"}
FREE_TEXT |= {"stages.stage", "stages.name", "stages.options", "programs", "canceller.options"}
RANGES = {
    key: match.groups()
    for key, (takes, _) in KEYS.items()
    if (match := re.match(r"(from|above) (\S+) (to|below) ([^,]+)", takes))
    and not key.startswith("fitting")
    and not key.endswith(("whitener", "band_limit", "frequencies_hz", "values_db"))
}


def test_every_key_has_help_and_a_range():
    for key, (takes, help_text) in KEYS.items():
        assert help_text.endswith("."), key
        assert takes or key in SECTIONS | FREE_TEXT, key


def test_help_names_the_unit():
    units = {"_db": "dB", "_dbfs": "dBFS", "_hz": "Hz", "_ms": "ms"}
    for key, (_, help_text) in KEYS.items():
        assert all(unit in help_text for end, unit in units.items() if key.endswith(end)), key


def test_every_canceller_key_belongs_to_a_rule():
    assert OWN_KEYS.union(*KEYS_OF_RULE.values()) == set(Canceller.model_fields)


@pytest.mark.parametrize("key", RANGES)
def test_the_ends_of_each_range_run_and_no_more(key):
    opens, low, closes, high = RANGES[key]
    name = key.removeprefix("canceller.")
    rule = next((rule for rule, keys in KEYS_OF_RULE.items() if name in keys), "kalman")
    rule = "kalman" if name == "taps" else rule
    sound = np.random.default_rng(0).uniform(-1, 1, (2000, 3))
    for word, end, outwards in ((opens, float(low), -1), (closes, float(high), 1)):
        for wrong in (end + outwards, float("nan"), "loud", True):
            with pytest.raises(OtoloopError, match=f"{key} cannot be"):
                load_config("default", {"canceller.rule": rule, key: wrong})
        value = end if word in ("from", "to") else end - outwards * 1e-6
        config = load_config("default", {"canceller.rule": rule, key: value})
        receiver = Engine(config, 32).process(sound[:, : config.channels])
        assert np.abs(receiver).max() <= 10 ** (config.limiter.ceiling_dbfs / 20)


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"forward.gian_db": 1}, ["'forward.gian_db'", "Did you mean 'forward.gain_db'"]),
        ({"canceler.taps": 1}, ["'canceler'", "Did you mean 'canceller'"]),
        ({"taps": 64}, ["'taps'", "Did you mean 'canceller.taps'"]),
        ({"canceller.rule": "kalmann"}, ["canceller.rule", "'kalmann'", "Did you mean 'kalman'"]),
        ({"vector": "zzz"}, ["vector", "'zzz'", "portable"]),
        ({"forward.gain_db": 200}, ["forward.gain_db", "'200'", "from -60 to 90"]),
        ({"forward.delay_ms": "atuo"}, ["forward.delay_ms", "'atuo'", "auto"]),
        ({"canceller.taps": 10.5}, ["canceller.taps", "'10.5'"]),
        ({"canceller.p": 1.2}, ["'p' does nothing", "slms"]),
        ({"canceller": {"rule": "slms", "band_limit": []}}, ["'band_limit' needs a first tap"]),
        ({"limiter": -6}, ["'limiter' is a section"]),
        ({"format": 2}, ["format cannot be '2'"]),
    ],
)
def test_a_mistake_is_named_with_what_would_be_right(overrides, words):
    with pytest.raises(OtoloopError) as raised:
        load_config("default", overrides)
    assert all(word in str(raised.value) for word in words), raised.value


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("forward:\n  gain: 3\n", "Did you mean 'forward.gain_db'"),
        ("ears: 1\nears: 2\n", "line 2"),
        ("forward: [\n", "not valid YAML"),
        ("", "'key: value'"),
        ("canceller.start_path: absent.wav\n", "absent.wav"),
        ("fitting.left: {}\nforward.delay_ms: 0.25\n", "needs at least"),
    ],
)
def test_the_command_refuses_a_bad_file(cli, tmp_path, text, words):
    (tmp_path / "aid.yaml").write_text(text)
    outcome = cli("config", tmp_path / "aid.yaml")
    assert (outcome.failed, outcome.out) == (True, "")
    assert words in outcome.err


def test_a_misspelt_preset_is_named():
    with pytest.raises(OtoloopError, match="Did you mean 'slms'"):
        load_config("smls")


def test_presets_hold_the_rule_that_they_are_named_after():
    assert load_config().model_dump() == Config().model_dump()
    for rule in KEYS_OF_RULE.keys() - {"kalman"}:
        assert load_config(rule).canceller.rule == rule


@pytest.mark.parametrize("form", [[], ["--json"]])
@pytest.mark.parametrize("options", [[], ["--set", "fitting.left.gain_db=20"]])
@pytest.mark.parametrize("preset", preset_names())
def test_what_the_command_prints_loads_back_equal(cli, tmp_path, preset, options, form):
    (tmp_path / "aid.yaml").write_text(cli("config", preset, *options, *form).out)
    expected = load_config(preset, {"fitting.left.gain_db": 20} if options else {})
    assert load_config(tmp_path / "aid.yaml").model_dump() == expected.model_dump()


def test_the_command_lists_every_key(cli):
    assert list(cli("config", "--keys", "--json").json) == list(KEYS)


def test_a_file_may_be_typed_loosely(tmp_path):
    text = "canceller: {rule: OFF}\r\n\r\nforward.gain_db: 020\r\nguard:\r\n  enabled: no\r\n"
    (tmp_path / "aid.yaml").write_bytes(text.encode("utf-8-sig"))
    expected = load_config("off", {"forward.gain_db": 20})
    assert load_config(tmp_path / "aid.yaml").model_dump() == expected.model_dump()


def test_a_stored_file_of_format_1_opens():
    config = load_config(STORED)
    assert config.model_dump(mode="json", exclude_unset=True) == yaml.safe_load(STORED.read_text())
    assert Engine(config, 64).delays.forward == 160
