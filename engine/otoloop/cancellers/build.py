"""Builds the kernel's canceller for a configuration."""

import numpy as np
from numpy.typing import NDArray

from otoloop.config import Config
from otoloop.config.canceller import Canceller
from otoloop.core.kernel import Pointer, ffi, lib, owned, vector_target

LEAD_MS = 0.5  # by which the round trip may be shorter than the Kalman canceller was told
OSP_WHITENER = (1, -2.01, 1)  # which stored configurations hold; it lets some DC through


def build_cancellers(config: Config, ear: int, lead_room: int) -> list[Pointer]:
    """One for each of the ear's microphones, front first: cold, or started from `start_path`.

    They are NULL for the rule `off`. `lead_room` is the most that they may start before the path.
    """
    settings = config.canceller
    if settings.rule == "off":
        return [ffi.NULL] * config.microphones
    starts = _start_paths(config, ear)
    if settings.is_file:
        from otoloop.plugins import create_canceller

        return [create_canceller(config, start) for start in starts]
    if settings.rule == "kalman":
        return _kalman(config, starts, min(config.samples(LEAD_MS), lead_room))
    return [_lms(config, start) for start in starts]


def _kalman(config: Config, starts: NDArray[np.float32], lead: int) -> list[Pointer]:
    starts = np.pad(starts, ((0, 0), (lead, 0))) if starts.size else starts
    fields = {
        "rate_hz": config.rate_hz,
        "lead": lead,
        "taps": config.canceller.taps,
        "tail": config.samples(config.canceller.tail_ms),
    }
    vector, settings = vector_target(config.vector), ffi.new("oto_kalman_settings *", fields)
    first, *others = ((ffi.from_buffer("float[]", start), len(start)) for start in starts)
    front = owned(lib.oto_kalman_create(vector, settings, *first))
    return [front, *(owned(lib.oto_kalman_follower_create(front, *start)) for start in others)]


def _lms(config: Config, start: NDArray[np.float32]) -> Pointer:
    rule = config.canceller.rule
    fields = config.canceller.model_dump(exclude={"frozen", "start_path"}) | {
        "rule": getattr(lib, f"OTO_{rule.upper().replace('-', '_')}"),
        "rate_hz": config.rate_hz,
    }
    for key in ("whitener", "band_limit"):
        fields[key] = prefilter = _prefilter(config, key)
        fields[f"{key}_length"] = len(prefilter)
    settings, taps = ffi.new("oto_lms_settings *", fields), ffi.from_buffer("float[]", start)
    return owned(lib.oto_lms_create(vector_target(config.vector), settings, taps, len(start)))


def _prefilter(config: Config, key: str) -> list[float]:
    """The stock filters are for 16 kHz. At a multiple of that, spread taps keep their corners."""
    taps = getattr(config.canceller, key)
    is_stock = taps in (Canceller.model_fields[key].default, OSP_WHITENER)
    spacing = max(1, round(config.rate_hz / 16_000)) if is_stock else 1
    spread = [0.0] * ((len(taps) - 1) * spacing + 1)
    spread[::spacing] = taps
    return spread


def _start_paths(config: Config, ear: int) -> NDArray[np.float32]:
    """taps[microphone, tap], with no taps for a cold start."""
    if config.canceller.start_path is None:
        return np.zeros((config.microphones, 0), np.float32)
    from otoloop.paths import read_paths

    taps = read_paths(config.canceller.start_path, config.rate_hz, most=config.channels).taps
    channels = ear * config.microphones + np.arange(config.microphones)
    return np.ascontiguousarray(taps.T[channels * taps.shape[1] // config.channels], np.float32)
