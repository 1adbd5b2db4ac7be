"""Scores of an aid's output for the one who wears it, against the sound that reached the aid."""

from collections.abc import Mapping, Sequence
from typing import Any

from otoloop.config import Config
from otoloop.config.fitting import SIDES
from otoloop.errors import OtoloopError
from otoloop.metrics.scores import NORMAL, Scores, Thresholds, score
from otoloop.sound import Samples
from otoloop.units import from_db

Audiogram = Mapping[Any, Thresholds]  # by side


def thresholds_by_ear(audiogram: Audiogram | None, config: Config) -> list[Thresholds]:
    """From the audiogram, or else the one that the fitting was made for, or else normal ones."""
    fitted = config.fitting.ears if config.fitting else {}
    if not audiogram:
        curves = [bands.thresholds_db_hl for bands in fitted.values()]
        if not all(curves):
            raise OtoloopError("This fitting holds no audiogram to score for. Give --audiogram.")
        own = [dict(zip(x.frequencies_hz, x.values_db, strict=True)) for x in curves if x]
        return [*own] or [NORMAL] * config.ears
    sides = list(
        fitted or (audiogram if config.ears == len(audiogram) == 1 else SIDES[: config.ears])
    )
    if missing := [side for side in sides if side not in audiogram]:
        raise OtoloopError(f"The aid has a {missing[0]} ear, but the audiogram has none.")
    return [audiogram[side] for side in sides]


def listener_scores(
    names: Sequence[str],
    sound: Samples,
    heard: Samples,
    config: Config,
    audiogram: Audiogram | None,
) -> list[Scores]:
    """For sound[sample, ear] and heard[sample, ear], each at its level by the calibration."""
    if not names:
        return [{} for _ in range(config.ears)]
    full_scale_db_spl = config.calibration.receiver_db_spl
    sound = sound * from_db(config.calibration.mic_db_spl - full_scale_db_spl)
    return [
        score(names, sound[:, ear], heard[:, ear], config.rate_hz, thresholds, full_scale_db_spl)
        for ear, thresholds in enumerate(thresholds_by_ear(audiogram, config))
    ]
