import errno
import threading

import numpy as np
import pytest
import soundfile

from live.rigs import HIGH_GAIN, SimulatedAid, until
from otoloop import OtoloopError, load_config
from otoloop.live import Rig, Session, replay, wav
from otoloop.live.code import WorkingCopies
from otoloop.live.recording import Recorder
from otoloop.paths import modelled_path
from otoloop.sound import write_sound


def recorded(aid, folder):
    return Recorder(folder, aid.driver, WorkingCopies(), aid.limits.caps_db, aid.notes.append)


@pytest.mark.parametrize("ears", [1, 2])
def test_a_replay_is_exact_through_every_kind_of_event(tmp_path, ears):
    aid = SimulatedAid(HIGH_GAIN | {"ears": ears}, rate_hz=44_100, blocks=(100, 37), ears=ears)
    recorder = recorded(aid, tmp_path / "take")
    with aid:
        for change in (
            lambda: aid.run(3),
            lambda: aid.host.xrun(),
            lambda: aid.host.xrun(77),
            lambda: aid.change("gain_db", 25.5, ears - 1),
            lambda: aid.change("canceller", load_config("nlms").canceller),
            lambda: (aid.change("bypass", True), aid.change("canceller", load_config().canceller)),
            lambda: (aid.change("bypass", False), aid.host.xrun()),
            lambda: aid.host.wait(1.2),
            lambda: aid.change("freeze", True),
        ):
            change()
            aid.run(0.3)
    recorder.close()
    result = replay(tmp_path / "take", tmp_path / "again.wav")
    assert result.exact
    assert result.seconds == aid.driver.sample / 16_000
    again, receiver = (soundfile.read(tmp_path / f)[0] for f in ("again.wav", "take/receiver.wav"))
    assert again.any()
    np.testing.assert_array_equal(again, receiver)

    events = tmp_path / "take/events.jsonl"
    events.write_text(events.read_text().replace("25.5", "25.6"))
    assert not replay(tmp_path / "take").exact


def test_a_recording_holds_its_fitting_and_its_start_path(tmp_path):
    write_sound(tmp_path / "start.wav", modelled_path("free"), 16_000)
    bands = {"frequencies_hz": [250, 500, 1000, 2000, 4000, 6000], "gain_db": 10}
    overrides = {"canceller.start_path": tmp_path / "start.wav", "fitting.left": bands}
    rig = Rig(calibration=[{"device": "host", "mic_db_spl": 120, "receiver_db_spl": 110}])
    aid = SimulatedAid(overrides, rig=rig)
    recorder = recorded(aid, tmp_path / "take")
    with aid:
        aid.driver.change("fitting", {"left.gain_db": 5})
        aid.run(0.5)
    recorder.close()
    (tmp_path / "start.wav").unlink()
    assert replay(tmp_path / "take").exact


def test_a_recording_never_overwrites(tmp_path):
    (tmp_path / "receiver.wav").write_text("mine")
    with pytest.raises(OtoloopError, match="--overwrite"):
        Session("any", record=tmp_path)


def test_a_full_disk_is_reported_and_the_sound_goes_on(tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    aid = SimulatedAid({})
    recorder = recorded(aid, tmp_path)
    with aid:
        until(lambda: soundfile.info(tmp_path / "receiver.wav").frames)
        monkeypatch.setattr(wav.GrowingWav, "append", full)
        aid.run(0.1)
        until(lambda: recorder.fault)
        assert aid.run(2).min() > 0
    recorder.close()
    assert "No space left" in aid.notes[-1]
    assert replay(tmp_path).exact


def test_a_slow_disk_is_reported_and_loses_nothing(tmp_path, monkeypatch):
    awake, append = threading.Event(), wav.GrowingWav.append
    monkeypatch.setattr(wav.GrowingWav, "append", lambda *given: awake.wait() and append(*given))
    aid = SimulatedAid({})
    recorder = recorded(aid, tmp_path)
    with aid:
        aid.run(2)
    awake.set()
    recorder.close()
    assert "The disk is slow" in aid.notes[-1]
    assert replay(tmp_path).seconds == aid.driver.sample / 16_000


def test_a_file_that_outgrows_wav_still_opens(tmp_path):
    file = wav.GrowingWav(tmp_path / "long.wav", 16_000, 2)
    file._data_bytes = 1 << 32  # a hole, which takes no room
    file.append(np.float32([[0.25, 0.5]]))
    file.commit()
    file.close()
    assert soundfile.read(tmp_path / "long.wav", start=1 << 29)[0].tolist() == [[0.25, 0.5]]
    (tmp_path / "long.wav").unlink()
