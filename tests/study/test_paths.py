import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from otoloop import OtoloopError
from otoloop.paths import modelled_path, read_path, resample_path, stable_gain_db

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
        "two.flac#1,48kHz": "both 48000 and 16000",
        "many.mat": r"several arrays \(maH, rig.ir\)",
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
    ],
)
def test_a_bad_table_is_named(tmp_path, text, cause):
    (tmp_path / "path.txt").write_text(text)
    with pytest.raises(OtoloopError, match=cause):
        read_path(tmp_path / "path.txt", 16_000)
