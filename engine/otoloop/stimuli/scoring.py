"""Scores a stimulus as its listener would hear it through the aid."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from otoloop.config import Config
from otoloop.eardrum import Eardrum, aided
from otoloop.metrics.scores import Scores, Thresholds
from otoloop.offline.evaluation import ear_scores, scored_stretches
from otoloop.offline.signals import from_file
from otoloop.offline.stft import Array
from otoloop.sound import resample
from otoloop.units import from_db


def score_stimulus(
    names: Sequence[str],
    sound: Path,
    stimulus: Path,
    scale: float,
    config: Config,
    ears: list[Thresholds],
) -> list[Scores]:
    """For each channel of the stimulus, against the sound at that ear's front microphone."""
    reference, played = from_file(sound), from_file(stimulus)
    channels, calibration = np.arange(played.channels), config.calibration
    fronts = channels * reference.channels // played.channels
    outside = from_db(calibration.mic_db_spl - calibration.receiver_db_spl)
    rate_hz, pairs = reference.rate_hz, []
    for clean, heard in scored_stretches(reference, played):
        clean = scale * clean[:, fronts]
        if Eardrum.vented(config):
            rate_hz = config.rate_hz
            clean, heard = _through_vents(clean, heard, reference.rate_hz, config)
        pairs.append((outside * clean, heard))
    by_channel = [(channel, ears[channel % len(ears)]) for channel in channels.tolist()]
    return ear_scores(names, pairs, rate_hz, by_channel, calibration.receiver_db_spl)


def _through_vents(
    clean: Array, played: Array, rate_hz: int, config: Config
) -> tuple[Array, Array]:
    """Both at the engine's rate. The direct sound comes first, by the length of the loop."""
    both = resample(np.hstack([clean, played]).astype(np.float32), rate_hz, config.rate_hz)
    aids, delay = played.shape[1] // config.ears, config.samples(config.forward.loop_ms)
    parts = np.hsplit(both, 2 * aids)
    heard = [
        aided(config, sound, receiver, delay, free_field=True)
        for sound, receiver in zip(parts[:aids], parts[aids:], strict=True)
    ]
    return np.hstack(parts[:aids]).astype(float), np.hstack(heard).astype(float)
