import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from otoloop import OtoloopError
from otoloop.paths import modelled_path, read_path, read_paths, resample_path, stable_gain_db
from otoloop.paths.response import late_onset

FREE, PHONE = modelled_path("free"), modelled_path("phone")
BOTH = np.c_[FREE, PHONE]


def response(taps, rate_hz, top_hz=7000):
    hz = np.linspace(0, top_hz, 200)
    return np.exp(-2j * np.pi * np.outer(hz, np.arange(len(taps))) / rate_hz) @ taps


def assert_same_path(taps, wanted, rate_hz=16_000):
    error = response(taps, rate_hz) - response(wanted, 16_000)
    assert np.abs(error).max() < 0.005 * np.abs(response(wanted, 16_000)).max()


def test_modelled_paths():
    assert FREE.shape == (100,) and FREE.dtype == np.float32
    assert stable_gain_db(FREE) == pytest.approx(16, abs=0.01)
    assert 2 < stable_gain_db(FREE) - stable_gain_db(PHONE) < 6
    assert_same_path(modelled_path("free", 48_000), FREE, 48_000)


def test_stable_gain_of_an_echo():
    assert stable_gain_db([0, 0, 0.05, 0.05]) == pytest.approx(20)


@given(st.sampled_from([22_050, 32_000, 44_100, 48_000, 96_000, 192_000]))
def test_resampling_keeps_gain_and_timing(rate_hz):
    there = resample_path(PHONE, 16_000, rate_hz)
    assert_same_path(there, PHONE, rate_hz)
    assert_same_path(resample_path(there, rate_hz, 16_000), PHONE)


@pytest.mark.parametrize(("from_hz", "to_hz"), [(48_000, 16_000), (16_000, 48_000)])
@pytest.mark.parametrize("tap", [0, 1, 2, 4, 10])
def test_a_path_that_starts_at_once_keeps_its_gain(from_hz, to_hz, tap):
    taps = resample_path(0.1 * np.eye(20)[tap], from_hz, to_hz)
    assert np.abs(response(taps, to_hz, 6000)) == pytest.approx(0.1, rel=0.05)
    assert stable_gain_db(taps) == pytest.approx(20, abs=0.5)


def lines(rows, separator=","):
    return "\n".join(separator.join(f"{value:.9g}" for value in row) for row in rows)


def rew(taps, state="not normalised", peak=1, start_s=0):
    return (
        f"* Impulse Response data by REW\n* IR is {state}\n* IR is not the min phase version\n"
        f"* Response measured over: 20 to 19,999.9 Hz\n{peak} // Peak value before normalisation\n"
        f"{len(taps)} // Response length\n{1 / 44_100} // Sample interval (seconds)\n"
        f"{start_s} // Start time (seconds)\n* Data start\n{lines(taps[:, None])}"
    )


FAST = resample_path(FREE, 16_000, 44_100)
TIMES_MS = np.round(np.arange(len(FAST)) / 44.1, 3)
TEXTS = {
    "column": lines(FREE[:, None]),
    "row": lines([FREE]),
    "row with spaces": lines([FREE], "  "),
    "decimal commas": "Left ear\namplitude\n\n" + lines(FREE[:, None]).replace(".", ","),
    "numbered": "tap;h\n" + lines(np.c_[1:101, FREE], ";").replace(".", ","),
    "remarks": "h,ms,remark\n" + lines(np.c_[FAST, TIMES_MS]).replace("\n", ",fine\n"),
    "pandas": ",0\n" + lines(np.c_[0:100, FREE]),
    "times": "Time (ms)\tAmplitude\n" + lines(np.c_[TIMES_MS, FAST], "\t"),
    "stated rate": "# Sample rate: 44,100 Hz\n" + lines(FAST[:, None]),
    "two rates": "# low-pass 8 kHz, recorded at 44.1 kHz\n" + lines(FAST[:, None]),
    "harmless": "# Started at 12:30, stable gain 16 dB, delay 0 ms\n# fs=44100 308 taps, to fs/2\n"
    + lines(FAST[:, None]),
    "rate column": "h,fs\n" + lines(np.c_[FAST, np.full(len(FAST), 44_100)]),
    "before zero": "t (s),h\n"
    + lines(np.c_[np.arange(-900, len(FAST)) / 44_100, np.pad(FAST, (900, 0))]),
    "late start": "t (µs),h\n" + lines(np.c_[62.5 * np.arange(100), FREE][2:]),
    "taps before zero": lines(np.c_[-50:100, np.pad(FREE, (50, 0))]),
    "empty first tap": 'h\n""\n' + lines(FREE[1:, None]),
    "rew": rew(FAST),
    "rew with a comma": rew(FAST).replace(".", ","),
    "rew, normalised": rew(FAST / np.abs(FAST).max(), "normalised", np.abs(FAST).max()),
    "rew, from before zero": rew(np.pad(FAST, (441, 0)), start_s=-0.01),
    "rate in a row": "fs,44100\n" + lines(FAST[:, None]),
}


@pytest.mark.parametrize("form", TEXTS)
def test_text_as_users_save_it(tmp_path, form):
    (tmp_path / "chemin é.CSV").write_text(TEXTS[form], encoding="utf-8-sig")
    assert_same_path(read_path(tmp_path / "chemin é.CSV", 16_000), FREE)


def test_binary_formats_and_choices(tmp_path):
    soundfile.write(tmp_path / "a#1.wav", FAST, 44_100, "PCM_24")
    soundfile.write(tmp_path / "two.flac", BOTH, 16_000, "PCM_24")
    np.save(tmp_path / "fast.npy", FAST[None])
    np.savez(tmp_path / "both.npz", h=FAST, fs=44_100)
    savemat(tmp_path / "many.mat", {"maH": BOTH, "rig": {"ir": FREE}, "Fs": 16e3, "who": "me"})
    (tmp_path / "named.csv").write_text("phone,Free\n" + lines(BOTH[:, ::-1]))
    sources = ["a#1.wav", "two.flac#1", "fast.npy#44.1kHz", "both.npz", "many.mat#maH,1"]
    for source in [*sources, "many.mat#rig.ir", "named.csv#free"]:
        assert_same_path(read_path(tmp_path / source, 16_000), FREE)
    assert_same_path(read_path(tmp_path / "many.mat#mah,2", 16_000), PHONE)
    for source, cause in {
        "two.flac": "holds 2 paths",
        "two.flac#3": "1 to 2 only",
        "two.flac#1,48kHz": "both 16000 Hz .from its header. and 48000",
        "many.mat": r"several arrays \(maH \[100, 2\], rig.ir \[100\]\)",
        "many.mat#maG": "Did you mean 'maH'",
        "named.csv": r"\(phone, Free\)",
        "absent.mat#h": "absent.mat is missing",
    }.items():
        with pytest.raises(OtoloopError, match=cause):
            read_path(tmp_path / source, 16_000)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (FREE * np.nan, "NaN"),
        (np.fft.fft(FREE), "real numbers"),
        ((FREE * 32767).astype(np.int16), "true gain"),
        (np.zeros((2, 3, 100)), "shape"),
        (np.zeros(100_000), "Is it the sound"),
        (np.zeros(0), "no array"),
        (np.array([{}], object), "not a NPY file of numbers"),
    ],
)
def test_arrays_that_are_no_path(tmp_path, array, cause):
    np.save(tmp_path / "path.npy", array)
    with pytest.raises(OtoloopError, match=cause):
        read_path(tmp_path / "path.npy", 16_000)


@pytest.mark.parametrize("suffix", ["mat", "npy", "npz", "wav", "csv"])
@pytest.mark.parametrize("content", [b"", b"\x93NUMPY\x01\x00v\x00{'de", b"words only"])
def test_empty_and_damaged_files_are_named(tmp_path, suffix, content):
    (tmp_path / f"path.{suffix}").write_bytes(content)
    with pytest.raises(OtoloopError, match=rf"path\.{suffix}"):
        read_path(tmp_path / f"path.{suffix}", 16_000)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0.1\n0.2\nO.3\n0.1\n", r"line 3.*O\.3"),
        ("h\nNaN\n0.2\n0.1\n", "line 2.*NaN"),
        ("h\n0.2\n#DIV/0!\n0.1\n", "line 3.*DIV"),
        ("ms,h\n0,\n0.1,\n0.2,\n0.3,\n", "no taps"),
        ("Hz,dB\n0,-9\n10,-8\n20,-9\n", "frequency response"),
        ("0,-9\n62.5,-8\n125,-9\n187.5,-7\n", "frequency response"),
        ("* Freq(Hz) SPL(dB)\n1 -9\n2 -8\n3 -9\n", "is a frequency response"),
        ("ms,level (dB)\n0,-9\n0.1,-8\n0.2,-9\n", "frequency response"),
        ("time (s),h\n0,0.1\n0.1,-0.1\n0.2,0\n", "even times"),
        ("# Created by Octave 9\n# name: h\n0.1\n0.2", "Octave text"),
        ("# low-pass at 8 kHz\n0.1\n0\n0.1", "#48kHz"),
        ("# normalised to its peak\n1\n0\n0.1", "#0dB"),
        ("# latency: 5 ms\n0.1\n0\n0.1", "#0ms"),
        ("# fs = 48000\n# resampled to 16 kHz\n0.1\n0\n0.1", "cannot be both"),
        ("fs = 48000\nms,h\n0,0.1\n0.0625,0\n0.125,0.1", "cannot be both"),
        (rew(FAST)[:-200], "cut off"),
        (rew(FAST).replace("not the min", "the min"), "minimum-phase"),
        (rew(np.pad(FAST, (0, 900)), start_s=-0.01), "before its time zero"),
    ],
)
def test_a_bad_table_is_named(tmp_path, text, cause):
    (tmp_path / "path.txt").write_text(text)
    with pytest.raises(OtoloopError, match=cause):
        read_path(tmp_path / "path.txt", 16_000)


@pytest.mark.parametrize(
    ("name", "start", "kind"),
    [
        ("a.sofa", b"\x89HDF", "SOFA"),
        ("a.pir", b"PIR", "measuring program"),
        ("a.mat", b"MATLAB 7.3 MAT-file", "version 7.3"),
        ("a.mat", b"# Created by Octave", "Octave text"),
        ("a.xml", b"<a/>", "XML"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, start, kind):
    (tmp_path / name).write_bytes(start)
    with pytest.raises(OtoloopError, match=kind):
        read_path(tmp_path / name, 16_000)


def test_arrays_of_any_axes_and_six_channels(tmp_path):
    sizes = np.arange(1, 25).reshape(4, 6) / 24
    savemat(tmp_path / "a.mat", {"h": np.moveaxis(sizes[..., None] * FREE, 2, 1)})
    for choice, wanted in {"3,2": sizes[2, 1:2], "2": sizes[1], "1,1,4,6": [1 / 24, 1]}.items():
        taps = read_paths(tmp_path / f"a.mat#{choice}", 16_000, most=6).taps
        assert taps == pytest.approx(FREE[:, None] * wanted)
    with pytest.raises(OtoloopError, match="1 to 4, 1 to 6 only"):
        read_path(tmp_path / "a.mat#5,1", 16_000)


def test_choices_settle_scale_and_time_zero_and_all_is_said(tmp_path):
    times = np.arange(260) / 16_000
    savemat(tmp_path / "a.mat", {"h": np.pad(10 * FREE, (160, 0)), "t": times, "gain": 10})
    stored = read_paths(tmp_path / "a.mat#-20dB,10ms", 16_000, most=1)
    assert stored.taps[:, 0] == pytest.approx(FREE)
    assert stored.understood.endswith(
        "MAT arrays: 16000 Hz, from the times in 't'; scaled by -20.0 dB; time zero 10.00 ms after"
        " its first tap."
    )


def test_the_silent_end_of_a_long_window_is_cut(tmp_path):
    np.save(tmp_path / "a.npy", np.pad(FREE, (0, 80_000)))
    assert len(read_path(tmp_path / "a.npy", 16_000)) == 32_000


def test_a_path_beyond_the_cancellers_taps_is_named():
    assert not late_onset(BOTH, 16_000, 100)
    assert "canceller.taps" in late_onset(np.pad(BOTH, [(100, 0), (0, 0)]), 16_000, 100)[0]
