import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from otoloop.offline.stft import Stft


@given(st.integers(1, 700), st.integers(2, 130), st.sampled_from(["hann", "sine"]), st.data())
def test_any_length_comes_back(length, size, window, data):
    stft = Stft(size, data.draw(st.integers(1, size // 2)), window)
    samples = np.random.default_rng(0).normal(size=(length, 2))
    np.testing.assert_allclose(stft.inverse(stft.forward(samples), length), samples, atol=1e-9)


def test_frames_are_windowed_fourier_transforms_in_single_precision():
    samples = np.random.default_rng(0).normal(size=500).astype(np.float32)
    spectra = Stft(64, 16).forward(samples)
    assert spectra.dtype == np.complex64
    expected = np.fft.rfft(samples[32:96] * np.hanning(65)[:-1])
    np.testing.assert_allclose(spectra[:, 5], expected, atol=1e-5)
