"""`denoise` as a post-processor: the network, which hears both before and after each moment."""

from pathlib import Path

import numpy as np
from pydantic import Field

from otoloop.offline.denoiser import network
from otoloop.offline.denoiser.network import BINS, RATE_HZ, STFT
from otoloop.offline.processor import Plan, Progress
from otoloop.offline.signals import Signal
from otoloop.offline.sparse.methods import Dictionary, DictionaryOptions
from otoloop.offline.stft import Array

PIECE_S, OVERLAP_S = 20.0, 1.5
DICTIONARY_SETTINGS = {"model", "coder", "overlap", "knocks"}
NOTE_FRAMES, NOTE_BINS = 19, 5  # a note lasts 0.3 s, and wavers by this much
OVER_NOISE, OVER_NEIGHBOURS, NEIGHBOURS = 100.0, 20.0, 17  # ratios of power, and bins


class DenoiseOptions(DictionaryOptions):
    weights: Path | None = Field(
        None,
        description="From `otoloop train --network denoise`; else those shipped. Giving model,"
        " coder, overlap or knocks runs the method `dictionary` in place of the network.",
    )


class Denoise(Dictionary):
    """A setting that only the dictionary method has asks for that method."""

    options_type = DenoiseOptions
    options: DenoiseOptions

    def __init__(self, options: DenoiseOptions, guide_count: int = 0) -> None:
        super().__init__(options, guide_count)
        asks_dictionary = DICTIONARY_SETTINGS & options.model_fields_set
        self._weights = (
            None if asks_dictionary else network.load(options.weights or network.SHIPPED)
        )

    def plan(self, recording: Signal) -> Plan:
        if not self._weights:
            return super().plan(recording)
        return Plan(RATE_HZ, PIECE_S, OVERLAP_S, independent=True)

    def _denoise(self, samples: Array, level: float, progress: Progress) -> Array:
        if not self._weights:
            return super()._denoise(samples, level, progress)
        heard = STFT.analyse(samples)
        spectra = heard[None, :, :BINS]
        inputs = network.features(spectra)
        out = network.outputs(np, self._weights, inputs)
        real, imag = network.filtered(np, out, inputs, spectra.real, spectra.imag)
        kept = np.pad(real[0] + 1j * imag[0], [(0, 0), (0, STFT.bins - BINS)])
        power = np.abs(heard) ** 2
        if self.options.strength != 1:
            gains = np.clip(np.abs(kept) / np.sqrt(power + 1e-20), 1e-3, 1)
            kept *= gains ** (self.options.strength - 1)
        left = np.where(_is_note(power), 1, np.float32(10 ** (self.options.floor_db / 20)))
        denoised = STFT.synthesise(kept + left * (heard - kept), len(samples))
        self._noise_powers.append(float(np.var(samples - denoised) + 1e-20) * level**2)
        return denoised


def _is_note(power: Array) -> Array:
    """Held tones that stand clear of the steady noise. The network would cut song and sirens."""
    from scipy.ndimage import grey_opening, maximum_filter1d, uniform_filter1d

    around = np.exp(uniform_filter1d(np.log(power + 1e-20), NEIGHBOURS))
    noise = uniform_filter1d(power, NOTE_FRAMES // 2, 0, np.float64).min(0)
    is_peak = power > np.maximum(OVER_NOISE * noise, OVER_NEIGHBOURS * around)
    return np.asarray(grey_opening(maximum_filter1d(is_peak, NOTE_BINS), (NOTE_FRAMES, 1)))
