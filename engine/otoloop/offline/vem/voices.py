"""Tell talkers apart by pitch and timbre, where their places do not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from otoloop.offline.stft import Array
from otoloop.offline.vem.transform import smoothed

PITCHES_HZ = 70 * 2 ** (np.arange(60) / 24)
HARMONICS_TO_HZ = 1600
BANDS_FROM_HZ = np.array([100, 250, 400, 650, 1000, 1500, 2200, 3200, 4500])
TIMBRE_WEIGHT = 1.5


@dataclass(frozen=True)
class Voices:
    """Sums over frames, each weighted by how clearly the talker is heard in it."""

    pitches: Array  # [talker, pitch]
    timbres: Array  # [talker, band + 1, band + 1]: products of the bands' log powers, and of 1

    def __getitem__(self, order: Array | slice) -> Voices:
        return Voices(self.pitches[order], self.timbres[order])

    def likeness(self, heard: Voices, among: Voices) -> Array:
        """[voice, talker]: the log-likelihood of a talker under one voice, over that under all."""
        counts = smoothed(np.vstack([self.pitches, among.pitches.sum(0)]), 4)
        densities = counts / (counts.sum(1, keepdims=True) + 1e-9) + 0.2 / len(PITCHES_HZ)
        by_pitch = np.log(densities[:-1] / densities[-1]) @ heard.pitches.T

        pooled = among.timbres.sum(0) / (among.timbres[:, -1, -1].sum() + 1e-9)
        mean = pooled[-1, :-1]
        covariance = pooled[:-1, :-1] - np.outer(mean, mean) + 0.1 * np.eye(len(mean))
        (own, own_frames), (sums, frames) = self._sums_about(mean), heard._sums_about(mean)
        offsets = own / (own_frames[:, None] + 1)
        slopes = np.linalg.solve(covariance, offsets.T).T
        by_timbre = slopes @ sums.T - np.outer((slopes * offsets).sum(1) / 2, frames)
        return np.asarray(by_pitch + TIMBRE_WEIGHT * by_timbre)

    def _sums_about(self, mean: Array) -> tuple[Array, Array]:
        frames = self.timbres[:, -1, -1]
        return self.timbres[:, -1, :-1] - np.outer(frames, mean), frames


def joined(voices: Sequence[Voices]) -> Voices:
    return Voices(np.vstack([x.pitches for x in voices]), np.vstack([x.timbres for x in voices]))


def voices_of(masks: Array, power: Array, frequencies_hz: Array) -> Voices:
    """From masks[talker, frame, frequency] on the mixture's power[frame, frequency]."""
    own, level = masks**2 * power, power.sum(1)
    clarity = own.sum(2) / (level + 0.1 * level.mean() + 1e-9)

    hz = frequencies_hz[frequencies_hz < HARMONICS_TO_HZ, None]
    combs = np.cos(2 * np.pi * hz / PITCHES_HZ) * (hz > 0.4 * PITCHES_HZ) / np.sqrt(hz + 1)
    combs = (combs / np.linalg.norm(combs, axis=0)).astype(np.float32)
    flattened = np.sqrt(np.sqrt(own[..., : len(hz)]))
    salience = flattened @ combs / (np.linalg.norm(flattened, axis=2, keepdims=True) + 1e-9)
    voicing = np.clip(5 * salience.max(2) - 0.75, 0, 1)
    pairs = zip(salience.argmax(2), voicing * clarity, strict=True)
    pitches = np.array([np.bincount(pitch, weight, len(PITCHES_HZ)) for pitch, weight in pairs])

    edges = np.searchsorted(frequencies_hz, BANDS_FROM_HZ)
    bands = np.log(np.add.reduceat(own, edges[edges < len(frequencies_hz)], axis=2) + 1e-6)
    shapes = np.dstack([bands - bands.mean(2, keepdims=True), np.ones(clarity.shape)])
    return Voices(pitches, (shapes * clarity[..., None]).swapaxes(1, 2) @ shapes)
