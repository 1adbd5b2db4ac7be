import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from otoloop import OtoloopError
from otoloop.offline.models import Model
from otoloop.outputs import Output, ledger
from otoloop.sound import write_sound

LOOPBACK = ["loopback", "noise", "--path", "free", "--seconds", "0.3", "--no-hasqi", "--no-picture"]
COMMAND = [sys.executable, "-m", "otoloop"]
POSIX = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(kind, *files, text="result", **keys):
    with Output(kind, files, **keys) as output:
        for file in files:
            output.draft(file).write_text(text)


def contents():
    files = (x for x in Path().rglob("*") if x.is_file() and x.name != ledger.NAME)
    return {file.as_posix(): file.read_bytes() for file in files}


def test_its_own_kind_is_replaced_wholly_and_nothing_else_is_touched():
    write("run", "d/data", "d/report", "d/edited", "d/reused", "elsewhere.png", folder="d")
    write("other", "d/other", folder="d")
    Path("d/mine").write_text("mine")
    Path("d/edited").write_text("mine")
    write("run", "d/data", folder="d", text="new", inputs=["d/reused"])
    assert set(contents()) == {
        "d/data",
        "d/other",
        "d/mine",
        "d/edited",
        "d/reused",
        "elsewhere.png",
    }
    assert Path("d/data").read_text() == "new"


def test_single_files_of_one_kind_share_a_folder():
    write("fit", "ann.yaml", "ann.png")
    write("fit", "bob.yaml", "bob.png")
    write("fit", "bob.yaml")
    write("fit", "ann.png")
    assert set(contents()) == {"ann.yaml", "ann.png", "bob.yaml"}


@pytest.mark.parametrize(
    ("kind", "edited", "cause"),
    [
        (None, True, "not known to be"),
        ("sweep", False, r"another kind of result \(sweep\)"),
        ("measurement", True, "cannot be made again"),
        ("fit", True, "has been changed"),
    ],
)
def test_anything_else_needs_overwrite(kind, edited, cause):
    if kind:
        write(kind, "a", "a.png")
    if edited:
        Path("a").write_text("mine")
    before = contents()
    with pytest.raises(OtoloopError, match=f"{cause}.*--overwrite"):
        write("fit", "a")
    assert contents() == before
    write("fit", "a", text="new", overwrite=True)
    assert contents() == {"a": b"new"}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["d/../input"], "also an input"),
        (["d"], "should name a file"),
        (["input/a"], "should name a folder"),
        (["a", "./a"], "Two results"),
    ],
)
def test_what_overwrite_does_not_allow(files, cause):
    Path("input").write_text("mine")
    Path("d").mkdir()
    with pytest.raises(OtoloopError, match=cause):
        write("fit", *files, inputs=["input"], overwrite=True)


def test_a_failure_leaves_what_was_there():
    write("run", "a", "b")
    before = sorted(Path().rglob("*")), contents()
    failing = Output("run", ["a", "new/deep/c"])
    with pytest.raises(OtoloopError, match=r"^(?!.*draft).*a failed"), failing as output:
        output.draft("a").write_text("half")
        raise OtoloopError(f"{output.draft('a')} failed")
    assert (sorted(Path().rglob("*")), contents()) == before


def test_a_damaged_ledger_is_harmless_and_a_long_one_is_cut(monkeypatch):
    monkeypatch.setattr(ledger, "SPARE_LINES", 2)
    write("run", "outside")
    Path("d").mkdir()
    stray = (
        Path(ledger.NAME)
        .read_bytes()
        .replace(b'"outside", "run", "outside"', b'"../outside", "run", "a"')
    )
    Path("d", ledger.NAME).write_bytes(b"\xff[\n3\n" + stray)
    for _ in range(10):
        write("run", "d/a")
    assert set(contents()) == {"outside", "d/a"}
    assert len(Path("d", ledger.NAME).read_bytes().splitlines()) <= 5


@pytest.mark.parametrize("listed", [True, False])
def test_loopback_leaves_no_old_report(cli, listed):
    assert not cli(*LOOPBACK, "--out", "run", "--report").failed
    if not listed:
        Path("run", ledger.NAME).unlink()
    files = cli(*LOOPBACK, "--out", "run", "--json").json["files"]
    assert set(map(Path, contents())) == set(map(Path, files)) and len(files) == 6


def test_loopback_spares_recordings_configurations_and_measured_paths(cli):
    write_sound("recording/receiver.wav", np.ones(9), 16_000)
    Path("recording/recording.json").write_text('{"format": 1, "first_round_trip": 9}')
    Path("config.yaml").write_text("ears: 1")
    write_sound("ear.wav", np.ones(9), 16_000)
    before = contents()
    for places in (["recording"], ["."], ["run", "--save-path", "ear.wav"]):
        assert "--overwrite" in cli(*LOOPBACK, "--out", *places).err
    assert contents() == before
    assert not cli(*LOOPBACK, "--out", "recording", "--overwrite").failed
    assert not Path("recording/recording.json").exists()


def test_a_model_replaces_only_a_model_of_its_kind():
    nmf, dictionary = (Model(x, np.ones((2, 8)), 16_000, {}) for x in ("nmf", "dictionary"))
    nmf.save("a.npz")
    shutil.copy("a.npz", "unlisted.npz")
    for name in ("a.npz", "unlisted.npz"):
        with pytest.raises(OtoloopError, match="another kind"):
            dictionary.save(name)
        nmf.save(name)


@POSIX
def test_a_full_disk_is_one_message():
    limited = ["sh", "-c", 'ulimit -f 10 && exec "$@"', "sh", *COMMAND, *LOOPBACK, "--out", "run"]
    done = subprocess.run(limited, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.count("\n") == 1, done.stderr
    assert "Cannot write" in done.stderr and not list(Path().iterdir())


@POSIX
def test_sigterm_leaves_nothing():
    with subprocess.Popen([*COMMAND, *LOOPBACK, "--seconds", "9000", "--out", "run"]) as command:
        while not list(Path().rglob("receiver.wav")) and command.poll() is None:
            time.sleep(0.02)
        command.send_signal(signal.SIGTERM)
    assert command.returncode == 130 and not list(Path().iterdir())


def test_piped_output_is_utf8_whatever_the_platform_would_choose():
    narrow = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([*COMMAND, "config", "--keys"], capture_output=True, env=narrow)
    assert done.returncode == 0 and not done.stdout.decode("utf-8").isascii()
