import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from otoloop import OtoloopError, loopback
from otoloop.sound import read_sound, resample, resample_blocks

FORMS = [
    ("wav", "PCM_U8", 8_000),
    ("WAV", "PCM_16", 44_100),
    ("wav", "PCM_24", 96_000),
    ("wav", "PCM_32", 192_000),
    ("wav", "FLOAT", 16_000),
    ("rf64", "PCM_16", 16_000),
    ("w64", "PCM_16", 16_000),
    ("au", "PCM_16", 16_000),
    ("aiff", "PCM_16", 22_050),
    ("flac", "PCM_24", 48_000),
    ("ogg", "VORBIS", 44_100),
    ("mp3", "MPEG_LAYER_III", 44_100),
]


def tones(rate_hz):
    time = np.arange(2 * rate_hz) / rate_hz
    return 0.3 * np.sin(2 * np.pi * 440 * time) + 0.2 * np.sin(
        2 * np.pi * (900 + 300 * time) * time
    )


def saved(folder, suffix, subtype, rate_hz):
    path = folder / f"prise n°1 é.{suffix}"
    soundfile.write(path, np.c_[tones(rate_hz), tones(rate_hz)], rate_hz, subtype)
    return path


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_sound(tmp_path, form):
    path = saved(tmp_path, *form)
    heard = loopback.run(path, np.zeros(1), "off", level="keep").microphone
    assert len(heard) == 32_000 and np.std(heard - tones(16_000)) < 0.01
    assert read_sound(path, 16_000)[0].mean(axis=1) == pytest.approx(heard, abs=1e-5)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("share", [0, 0.002, 0.8])
def test_empty_and_cut_off_files_are_named(tmp_path, form, share):
    path = saved(tmp_path, *form)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    for read in (read_sound, lambda path: loopback.run(path, "free", "off")):
        with pytest.raises(OtoloopError, match=r"prise.*(cut off|no sound)"):
            read(path)


def test_a_wav_from_a_pipe_has_no_length_in_its_header(tmp_path):
    path = saved(tmp_path, "wav", "PCM_16", 16_000)
    content = bytearray(path.read_bytes())
    content[4:8] = content[40:44] = b"\xff" * 4
    path.write_bytes(content)
    assert read_sound(path)[0].shape == (32_000, 2)


def test_a_flac_from_a_pipe_has_no_length_in_its_header(tmp_path):
    path = saved(tmp_path, "flac", "PCM_16", 16_000)
    whole, content = read_sound(path)[0], bytearray(path.read_bytes())
    content[22:42] = bytes(20)  # the count of frames, and the checksum
    path.write_bytes(content)
    np.testing.assert_array_equal(read_sound(path)[0], whole)
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(OtoloopError, match="cut off"):
        read_sound(path)


@given(
    st.sampled_from([8_000, 11_025, 44_100, 48_000]),
    st.sampled_from([16_000, 32_000]),
    st.lists(st.integers(1, 3000), min_size=1, max_size=6),
)
def test_resampling_in_blocks_is_resampling_at_once(from_hz, to_hz, sizes):
    samples = np.random.default_rng(0).standard_normal((sum(sizes), 2), np.float32)
    blocks = resample_blocks(np.split(samples, np.cumsum(sizes)[:-1]), from_hz, to_hz)
    np.testing.assert_allclose(
        np.concatenate([*blocks]), resample(samples, from_hz, to_hz), atol=1e-5
    )
