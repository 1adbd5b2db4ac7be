"""From `calibrate` to a simulated eardrum, through a receiver with two resonances of 10 dB.

The receiver and the ear are modelled here, and share no code with the equaliser."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from live.rigs import SimulatedAid, simulated_host
from live.sessions import session
from otoloop import Engine, OtoloopError, load_config
from otoloop.fitting import fit
from otoloop.live import Rig, load_rig
from otoloop.live.driver import Driver
from otoloop.live.routing import route
from otoloop.paths import modelled_path

RATE_HZ = 48_000
TABLE_HZ = [250, 500, 1000, 1500, 2000, 3000, 4000, 6000]
REUG, RECD = [1, 2, 3, 5, 12, 16, 14, 4], [3, 4, 8, 7, 7, 8, 13, 13]
INFANT_RECD = [3, 8, 12, 15, 15, 16, 20, 23]
RESONANCES = (1300, 4), (3400, 5)  # Hz and Q
MIC_DB_SPL, COUPLER_DB_SPL = 120, 118
AUDIOGRAM = {"left": {250: 25, 500: 30, 1000: 40, 2000: 50, 4000: 60, 8000: 65}}
STORED = Path(__file__).parents[1] / "stored" / "format-1"
TONES_HZ = np.unique(np.geomspace(250, 6000, 56).round(-1))
NO_PATH = [np.zeros(1)]


def table(hz, values):
    return np.interp(np.log(np.maximum(hz, 1)), np.log(TABLE_HZ), values)


def receiver(hz, resonances=RESONANCES):
    """Each is a peak of 10 dB."""
    response = np.ones(np.shape(hz), complex)
    for centre_hz, q in resonances:
        s = 1j * np.asarray(hz) / centre_hz
        response *= (s**2 + 10**0.5 * s / q + 1) / (s**2 + s / q + 1)
    return response


def coupler_db(hz, resonances=RESONANCES):
    return 20 * np.log10(abs(receiver(hz, resonances) / receiver(1000, resonances)))


def chord(hz, level_dbfs, seconds=1.2):
    time_s = np.arange(RATE_HZ // 10) / RATE_HZ
    phases = np.random.default_rng(0).random(len(hz))
    period = np.sin(2 * np.pi * (np.outer(time_s, hz) + phases)).sum(1)
    return np.tile(2**0.5 * 10 ** (level_dbfs / 20) * period, round(10 * seconds))


def levels_dbfs(signal, hz, rate_hz=RATE_HZ):
    """Of tones, over the last 100 ms."""
    spectrum = np.fft.rfft(signal[-rate_hz // 10 :], axis=0)[
        np.round(np.divide(hz, 10)).astype(int)
    ]
    return 20 * np.log10(abs(spectrum) * 2**0.5 / (rate_hz // 10) + 1e-20)


def played(config, rig, sound, ears=1, name="host"):
    host = simulated_host(rig=rig, sound=sound, paths=NO_PATH, ears=ears, listen_s=3)
    host.name = name
    with Driver(route(config.updated({"canceller.rule": "off"}), host)) as driver:
        driver.change("mute", False)
        driver.wait(len(sound) / RATE_HZ)
    return host.acoustics.heard[: len(sound)]


def on_coupler(gain=1):
    """The second input is the coupler's microphone."""
    taps = np.fft.irfft(receiver(np.fft.rfftfreq(4096, 1 / RATE_HZ)))
    path = np.column_stack([np.zeros(1024), gain * np.roll(taps, 64)[:1024]])
    room = np.random.default_rng(1).normal(0, 1e-5, (50_000, 2))
    return {"paths": [path], "microphones": 2, "sound": room}


@pytest.fixture
def calibrate(cli, plug, tmp_path):
    def run(*arguments, **host):
        run.hosts = plug(**host)
        return cli("calibrate", "--rig", run.file, "--device", "any", "--out-of-ear", *arguments)

    run.file = tmp_path / "rig.yaml"
    return run


def rig_of(resonances=RESONANCES, measured=True, coupler="2cc"):
    hz = np.geomspace(125, 12_000, 80)
    response = {"frequencies_hz": hz.tolist(), "values_db": coupler_db(hz, resonances).tolist()}
    entry = {"device": "host", "mic_db_spl": MIC_DB_SPL, "receiver_db_spl": COUPLER_DB_SPL}
    entry |= {"probe_return_db": -23.1, "coupler": coupler}
    return Rig(calibration=[entry | {"receiver_response": response if measured else None}])


def eardrum_error_db(config, rig, recd=RECD, reug=REUG):
    heard = played(config, rig, chord(TONES_HZ, 30 - MIC_DB_SPL))[:, 0]
    eardrum = levels_dbfs(heard, TONES_HZ) + COUPLER_DB_SPL + coupler_db(TONES_HZ)
    bands = config.fitting.left
    target = np.interp(np.log(TONES_HZ), np.log(bands.frequencies_hz), bands.targets.gain_50_db)
    return eardrum + table(TONES_HZ, recd) - (30 + table(TONES_HZ, reug) + target)


def test_the_eardrum_is_within_2_db_of_target_from_250_hz_to_6_khz(calibrate):
    assert not calibrate("--coupler", "2cc", "--reference-input", 2, **on_coupler()).failed
    readings = []
    for which in ([], ["--second-tone"]):
        calibrate("--tone-seconds", 0.3, *which)
        readings.append(
            COUPLER_DB_SPL + levels_dbfs(calibrate.hosts[0].acoustics.heard[:12_000, 0], 1000)
        )
    outcome = calibrate(
        *("--calibrator-db-spl", 94, "--meter-db-spl", readings[0]),
        *("--second-meter-db-spl", readings[1]),
        sound=chord([1000], 94 - MIC_DB_SPL),
    )
    assert "is equalised" in outcome.out
    assert abs(eardrum_error_db(fit(AUDIOGRAM), load_rig(calibrate.file))).max() < 1


def test_a_response_from_a_file_and_an_infants_own_ear(calibrate, tmp_path):
    hz = np.geomspace(100, 10_000, 600)
    rows = "".join(f"{f:.2f} {db + 104:.2f} 0\n" for f, db in zip(hz, coupler_db(hz), strict=True))
    (tmp_path / "r.txt").write_text("* Freq(Hz) SPL(dB) Phase(degrees)\n" + rows)
    reug = [1, 1, 2, 3, 5, 8, 14, 16]
    rows = "".join(f"{f},{a},{b}\n" for f, a, b in zip(TABLE_HZ, reug, INFANT_RECD, strict=True))
    (tmp_path / "ear.csv").write_text("Hz,REUG,RECD\n" + rows)
    calibrate.file.write_text(yaml.safe_dump(rig_of(measured=False).model_dump(mode="json")))
    assert not calibrate("--response", tmp_path / "r.txt").failed
    config = fit(AUDIOGRAM, real_ear=tmp_path / "ear.csv")
    assert abs(eardrum_error_db(config, load_rig(calibrate.file), INFANT_RECD, reug)).max() < 1


def test_an_ear_simulator_reads_the_adult_eardrum():
    assert abs(eardrum_error_db(fit(AUDIOGRAM), rig_of(coupler="711"), [0] * 8)).max() < 1


def test_the_equaliser_has_minimum_phase_and_adds_under_a_quarter_of_a_millisecond():
    taps = route(load_config(), simulated_host(rig=rig_of())).receivers[0].taps
    assert abs(np.roots(taps)).max() < 1
    hz = np.arange(250, 6001, 10)
    alone = np.exp(-2j * np.pi * np.outer(hz, np.arange(len(taps))) / 16_000) @ taps
    alone_ms, whole_ms = (
        -np.diff(np.unwrap(np.angle(x))) / (2 * np.pi * 0.01) for x in (alone, alone * receiver(hz))
    )
    assert alone_ms[hz[1:] >= 1000].max() < 0.25
    assert whole_ms.max() < 0.25


@pytest.mark.parametrize("measured", [True, False])
@pytest.mark.parametrize("recd", [RECD, INFANT_RECD])
def test_the_peak_limit_holds_at_the_eardrum_at_every_frequency(measured, recd):
    resonances = RESONANCES if measured else [(2600, 9)]  # 10 dB over its level at 1 kHz, at most
    hz = np.unique([*TONES_HZ[::4], 150, 1300, 2600, 3400, 7000])
    steps = np.concatenate([chord([1000], -50, 0.6), *(chord([f], -20, 0.1) for f in hz)])
    own = {"real_ear.recd": {"frequencies_hz": TABLE_HZ, "values_db": recd}}
    config = load_config("off", {"forward.gain_db": 30} | (own if recd != RECD else {}))
    rig = rig_of(resonances, measured).model_copy(update={"sustained_db_spl": 100})
    heard = played(config, rig, steps)[-len(hz) * 4800 :, 0].reshape(len(hz), -1)[:, 2400:]
    peaks = 20 * np.log10(abs(heard).max(1)) + COUPLER_DB_SPL
    peaks += coupler_db(hz, resonances) + table(hz, recd)
    assert 96 < peaks.max() <= 100


@pytest.mark.parametrize("level_db_spl", [10, 70])
@pytest.mark.parametrize("profile", ["stored", "measured"])
def test_a_stored_fitting_plays_no_louder_than_it_did(profile, level_db_spl):
    """It went from the microphone to the receiver by the levels at 1 kHz alone."""
    rig, config = load_rig(STORED / "rig.yaml"), load_config(STORED / "fitting.yaml")
    if profile == "measured":
        response = rig_of().calibration[0].receiver_response
        entries = tuple(entry.with_response(response) for entry in rig.calibration)
        rig = rig.model_copy(update={"calibration": entries})
    hz = np.r_[100, 160, TONES_HZ, 6500, 7000]
    sound = chord(hz, level_db_spl - 113)
    now = levels_dbfs(played(config, rig, sound, 2, "Interface"), hz)
    for ear, entry in enumerate(rig.calibration):
        levels = {"mic_db_spl": entry.mic_db_spl, "receiver_db_spl": entry.receiver_db_spl}
        old = config.updated({"calibration": levels, "canceller.rule": "off"})
        before = levels_dbfs(Engine(old, 32).process(sound[::3])[:, ear], hz, 16_000)
        assert (now[:, ear] - before).max() <= 0
        assert level_db_spl > 10 or (now[:, ear] - before).max() > -1


def test_a_stored_profile_plays_flat_gain_no_louder_and_has_lower_limits():
    rig = load_rig(STORED / "rig.yaml")
    now, before = (
        levels_dbfs(
            played(load_config("off"), each, chord(TONES_HZ, -80), 2, "Interface"), TONES_HZ
        )
        for each in (rig, Rig())
    )
    assert -11 < min(cut := (now - before)[:, 0]) <= max(cut) <= 0.02
    host = simulated_host(rig=rig, ears=2)
    host.name = "Interface"
    limiter = route(load_config(), host).config.limiter
    assert limiter.ceiling_dbfs < 98 - 118.5 - 13
    assert limiter.sustained_dbfs < 82 - 118.5 - 13


@pytest.mark.parametrize(
    ("host", "cause"),
    [
        (on_coupler(0), "does not hear the receiver"),
        (on_coupler(300), "clips"),
        ({"microphones": 2, "sound": on_coupler()["sound"]}, "othing was stored"),  # in the open
    ],
)
def test_a_doubtful_response_is_not_stored(calibrate, host, cause):
    assert cause in calibrate("--reference-input", 2, **host).err
    assert not calibrate.file.exists()


def test_another_coupler_voids_what_was_measured_on_the_first(calibrate):
    rig = rig_of(coupler="711")
    calibrate.file.write_text(yaml.safe_dump(rig.model_dump(mode="json")))
    assert "--coupler 711" in calibrate("--meter-db-spl", 95).err
    calibrate("--coupler", "2 cc", "--meter-db-spl", 95)
    (entry,) = load_rig(calibrate.file).calibration
    assert (entry.coupler, entry.receiver_response) == ("2cc", None)


def test_the_canceller_holds_a_fitting_through_the_equaliser():
    path = on_coupler()["paths"][0][:, 1]
    path = np.convolve(simulated_host().acoustics._paths[0, 0, ::-1], path[56:500]) / 2
    rig = rig_of().model_copy(
        update={"calibration": (rig_of().calibration[0].with_probe_return(-20),)}
    )
    with SimulatedAid(fit(AUDIOGRAM).model_dump(exclude_unset=True), rig=rig, paths=[path]) as aid:
        aid.run(5)
        state = aid.driver.engine.state
        assert state.gain_db(0, 3000) > aid.limits.probed_db(0) + 5
        assert aid.driver.status(0).howls == 0
        assert np.median(aid.run(1)) > -1


def test_a_measured_path_predicts_the_margin_that_a_fitting_has_on_the_rig(cli, plug, tmp_path):
    entry = rig_of().calibration[0].with_probe_return(-20)
    rig, config = Rig(device="host", calibration=[entry]), fit(AUDIOGRAM)
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump(rig.model_dump(mode="json")))
    plug()
    measure = "measure", "--rig", tmp_path / "rig.yaml", "--out", tmp_path / "p.wav", "--json"
    options = cli(*measure, "--no-distortion").json["fitting_options"].split()
    loss = ",".join(f"{hz}:{db}" for hz, db in AUDIOGRAM["left"].items())
    found = cli("fit", "--left", loss, "--path", tmp_path / "p.wav", "--json", *options).json
    stable = found["left"]["stability"]
    margin_db = np.subtract(stable["stable_gain_db"], stable["most_gain_db"]).min()

    hz = np.fft.rfftfreq(4096, 1 / RATE_HZ)
    path_db = 20 * np.log10(abs(np.fft.rfft(modelled_path("free", RATE_HZ), 4096)) + 1e-12)
    gain_db = table(hz, config.fitting.left.gain_db) + table(hz, REUG) - table(hz, RECD)
    gain_db += MIC_DB_SPL - COUPLER_DB_SPL - coupler_db(hz)
    assert margin_db == pytest.approx(-(path_db + gain_db)[hz < 7000].max(), abs=1)


def test_a_running_aid_refuses_a_fitting_for_other_ears():
    aid, _ = session({"fitting.left.gain_db": 0})
    with aid, pytest.raises(OtoloopError, match="another real_ear"):
        aid.change("fitting", fit(AUDIOGRAM, overrides={"real_ear.vent": "open"}))


def test_programs_share_one_pair_of_ears():
    infant = {"real_ear.recd": {"frequencies_hz": TABLE_HZ, "values_db": INFANT_RECD}}
    config = load_config("default", {"programs": {"own": infant, "plain": "default"}})
    assert config.program("plain").real_ear == config.real_ear == config.program("own").real_ear
    with pytest.raises(OtoloopError, match="same ears"):
        config.updated({"real_ear.vent": "open"})
