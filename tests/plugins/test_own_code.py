"""Users' files, from `otoloop new` to the engine. Each Python file costs a second to compile."""

import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
from scipy import signal

from otoloop import Engine, OtoloopError, load_config
from otoloop.plugins import check_file, stage_type
from otoloop.plugins.building import files_read
from otoloop.plugins.templates import write_template

NOISE = np.random.default_rng(0).uniform(-0.05, 0.05, (8000, 4)).astype(np.float32)
IMPORTS = "import numpy as np\nfrom otoloop.plugins import Meter, Parameter, Setting, Stage\n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def engine(stages=(), **keys):
    config = load_config("off", {"stages": stages, "forward.gain_db": 0} | keys)
    return Engine(config, 32, fade_in=False)


def gain_db(aid, sound=NOISE[:, 0]):
    return 20 * np.log10(aid.process(sound)[4000:].std() / sound[4000:].std())


def edit(path, *changes):
    text = Path(path).read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    Path(path).write_text(text)


@pytest.mark.parametrize("options", [[], ["--c"]])
def test_a_new_stage_works_as_written(cli, options):
    file = cli("new", "stage", "softer", *options, "--json").json["file"]
    aid = engine([{"stage": file, "gain_db": -6}], ears=2, microphones=2)
    expected = engine(ears=2, microphones=2).process(NOISE) * 10 ** (-6 / 20)
    np.testing.assert_allclose(aid.process(NOISE), expected, atol=1e-7)
    level_db = 20 * np.log10(NOISE.std()) - 6
    assert aid.meters() == {"softer.level_db": pytest.approx(level_db, abs=0.3)}
    slider = aid.parameters()["softer.gain_db"]
    assert (slider.value, slider.low, slider.high, slider.unit) == (-6, -60, 40, "dB")

    aid.change("softer.gain_db", 3)
    assert gain_db(aid, NOISE) == pytest.approx(3, abs=0.1)
    assert aid.state.gain_db(0, [1000]) == pytest.approx(3)
    with pytest.raises(OtoloopError, match="from -60 to 40"):
        aid.change("softer.gain_db", 41)

    again = f"""
        import subprocess, sys, otoloop
        subprocess.run = None
        keys = {{"stages": [{file!r}], "ears": 2, "microphones": 2}}
        otoloop.Engine(otoloop.load_config("off", keys), 32)
        assert "numba" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", dedent(again)], check=True)


@pytest.mark.parametrize("name", ["softer", "softer.py", "SOFTER.PY"])
def test_new_never_overwrites(cli, name):
    Path(f"{name[:6]}.py").write_text("mine")
    outcome = cli("new", "stage", name)
    assert outcome.failed
    assert "exists" in outcome.err
    assert Path(f"{name[:6]}.py").read_text() == "mine"


@pytest.mark.parametrize("name", ["2nd try", "stage", "my-gate", "größer", "sub/none"])
def test_any_likely_name_gives_valid_python(name):
    path = write_template("stage", name, in_c=False)
    exec(compile(path.read_text(encoding="utf-8"), path, "exec"), {})


def nlms(played, mic, taps, step):
    """The template's rule, as matrices."""
    rows = np.lib.stride_tricks.sliding_window_view(np.pad(played, (taps + 1, 0)), taps)[:, ::-1]
    weights = np.zeros(taps)
    whitened = np.diff(rows, 2, axis=0), np.diff(np.pad(mic, (2, 0)), 2)
    for regressor, wanted in zip(*whitened, strict=True):
        error = wanted - regressor @ weights
        weights += step * error * regressor / (regressor @ regressor + taps * error**2 + 1e-9)
    return weights


@pytest.mark.parametrize("options", [[], ["--c"]])
def test_a_new_canceller_adapts_as_its_rule_says(cli, options):
    file = cli("new", "canceller", "mine", *options, "--json").json["file"]
    Path("aid.yaml").write_text(f"canceller: {{rule: {file}, step: 0.1, taps: 24}}")
    config = load_config("aid.yaml", {"forward.gain_db": 0})
    assert load_config("default", config.model_dump(mode="json")) == config
    aid, mic = Engine(config, 32), NOISE[:, 0]
    played = np.pad(aid.process(mic), (32, 0))[: len(mic)]
    learned = aid.feedback_estimate()[32:]
    np.testing.assert_allclose(learned, nlms(played, mic, 24, 0.1), atol=1e-3 * abs(learned).max())

    aid.change("freeze", True)
    aid.process(mic)
    np.testing.assert_array_equal(aid.feedback_estimate()[32:], learned)
    aid.save_path("path.wav")
    started = Engine(config.updated({"canceller.start_path": "path.wav"}), 32)
    np.testing.assert_allclose(started.feedback_estimate()[32:], learned, atol=1e-7)

    with pytest.raises(OtoloopError, match="Did you mean 'step'"):
        Engine(config.updated({"canceller.stpe": 1}))
    with pytest.raises(OtoloopError, match="is a canceller, not a stage"):
        engine([file])


RICH = """
def mix(front, rear):
    return (front - rear) / 2

class Joined(Stage):
    share = Parameter(0.5, 0.1, 1)
    order = Setting(4, 2, 8)
    inputs, outputs = 2, 1

    def __init__(self):
        self.latency = self.order // 2
        self.taps, self.past = np.load("taps.npy"), np.zeros(self.order + 1)
        self.smooth = self.keep = 0  # written as whole numbers, and used as fractions

    def update(self):
        self.keep = 1 - self.share

    def filtered(self, sample):
        for k in range(self.order, 0, -1):
            self.past[k] = self.past[k - 1]
        self.past[0] = sample
        return self.taps @ self.past

    def process(self, sound, out):
        for n in range(sound.shape[1]):
            sample = self.filtered(mix(sound[0, n], sound[1, n]))
            self.smooth = self.keep * self.smooth + self.share * sample
            out[0, n] = self.smooth
            if sound[0, n] > 2:
                self.past[int(1e6 * sound[0, n])] = 1
"""


def test_a_python_stage_does_what_its_text_says_and_cannot_write_out_of_range(capfd):
    taps = np.array([0, 0, 0, 1, 0, 0, 0])
    np.save("taps.npy", taps)
    Path("joined.py").write_text(IMPORTS + RICH)
    stages = [{"stage": "joined.py", "order": 6, "share": 0.8}]
    aid, mics = engine(stages, microphones=2), NOISE[:, :2].copy()
    assert aid.delays.stage == 3
    expected = signal.lfilter([0.8], [1, -0.2], (mics[:, 0] - mics[:, 1]) / 2)
    delay = aid.delays.forward
    np.testing.assert_allclose(aid.process(mics)[delay:], expected[:-delay], atol=1e-7)

    mics[1005, 0] = 3
    outs = []
    for block in (8000, 7):
        aid = engine(stages, microphones=2)
        outs.append(np.hstack([aid.process(mics[n : n + block]) for n in range(0, 8000, block)]))
        assert aid.failed() == ["joined"]
    np.testing.assert_array_equal(*outs)
    assert outs[0][4000:].std() == pytest.approx(mics[4000:, 0].std(), rel=0.05)
    assert capfd.readouterr() == ("", "")


def test_a_saved_file_takes_over_and_a_broken_one_does_not():
    file = str(write_template("stage", "softer", in_c=True))
    aid, was = engine([file]), stage_type(file)
    edit(file, ("self->gain * in", "0.5f * self->gain * in"))
    check_file(file, aid.config, "stage")
    aid.change("stages", [file])
    assert stage_type(file) is not was
    assert gain_db(aid) == pytest.approx(-6, abs=0.1)

    edit(file, ("0.5f *", "0.5f * *"))
    with pytest.raises(OtoloopError, match=r"softer\.c, line 22 .*does not compile"):
        aid.change("stages", [file])
    aid.change("softer.gain_db", -4)
    assert gain_db(aid) == pytest.approx(-10, abs=0.1)


def test_the_cache_follows_the_data_that_a_file_reads():
    Path("most.txt").write_text("1")
    body = "level = Parameter(0, 0, float(open('most.txt').read()))\n    def process(s, a, b): pass"
    Path("reads.py").write_text(f"{IMPORTS}class Reads(Stage):\n    {body}")
    assert stage_type("reads.py")().parameters()["level"].high == 1
    Path("most.txt").write_text("20")
    assert stage_type("reads.py")().parameters()["level"].high == 20
    assert str(Path("most.txt").absolute()) in files_read()


def test_a_package_can_offer_a_stage(monkeypatch, tmp_path):
    write_template("stage", "offered", in_c=False)
    Path("offer-1.dist-info").mkdir()
    Path("offer-1.dist-info/METADATA").write_text("Name: offer\nVersion: 1\n")
    Path("offer-1.dist-info/entry_points.txt").write_text("[otoloop.stages]\nmild=offered:Offered")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(OtoloopError, match=r"'mild'.*from -60 to 40"):
        engine([{"stage": "mild", "gain_db": 99}])


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("out[0, 0] = = 1", "does not compile"),
        ("self.cuont += 1", "self.cuont no number"),
        ("out[0, 0] = np.zeros(sound.shape[1])[int(sound[0, 0])]", "allocates"),
        ("out[0, 15] = 0", "IndexError: index 15"),
    ],
)
def test_python_is_refused_with_its_line(body, words):
    text = f"{IMPORTS}class Bad(Stage):\n    def process(self, sound, out):\n        {body}\n"
    Path("bad.py").write_text(text)
    with pytest.raises(OtoloopError, match=rf"bad\.py, line 5 is refused: .*{words}") as raised:
        engine(["bad.py"])
    assert body in str(raised.value)


SAMPLE = "self->gain * in[channel * OTO_HOP + n]"
LATE = "self->power[5]; self->power[5] = " + SAMPLE
BUSY = f"{SAMPLE}; for (volatile int i = 0; i < 300000; i++) {{}}"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (SAMPLE, "*(float *)malloc(4)", "line 23 .*allocates"),
        (SAMPLE, f"{SAMPLE} / count", "depends on the block size"),
        (SAMPLE, LATE, "latency in samples is 1, but it declares 0"),
        ("= setup->parameters[GAIN_DB];", "= 6;", "gain_db = 40, its gain reaches 40.0 dB"),
        (SAMPLE, f"{SAMPLE} + 0 * logf(self->gain - 0.01f)", "gain_db = -60, .*NaN"),
        (SAMPLE, BUSY, r"too slow: it takes \d+% of a core"),
        (SAMPLE, "*(volatile float *)8", "crashed"),
        (SAMPLE, "0; for (volatile int i = 1; i;) {}", "hangs"),
    ],
)
def test_a_fault_is_refused_with_its_figure(old, new, words):
    file = write_template("stage", "bad", in_c=True)
    edit(file, (old, new), ("#include <math.h>", "#include <math.h>\n#include <stdlib.h>"))
    with pytest.raises(OtoloopError, match=words):
        engine([str(file)])
