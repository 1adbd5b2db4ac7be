"""Builds the kernel's canceller for a configuration."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from otoloop.config import Config
from otoloop.config.canceller import Canceller
from otoloop.core.kernel import Pointer, ffi, lib, owned, vector_target

LEAD_MS = 0.5  # by which the round trip may be shorter than the Kalman canceller was told


def build_cancellers(config: Config, ear: int, lead_room: int) -> list[Pointer]:
    """One for each of the ear's microphones, front first."""
    channels = range(ear * config.microphones, (ear + 1) * config.microphones)
    return [build_canceller(config, channel, lead_room) for channel in channels]


def build_canceller(config: Config, channel: int, round_trip: int) -> Pointer:
    """A cold canceller, or one started from `start_path`. NULL for the rule `off`."""
    settings = config.canceller
    if settings.rule == "off":
        return ffi.NULL
    start = _start_path(config, channel)
    if settings.is_file:
        from otoloop.plugins import create_canceller

        return create_canceller(config, start)
    if settings.rule == "kalman":
        lead = min(config.samples(LEAD_MS), round_trip)
        start = np.pad(start, (lead, 0)) if len(start) else start
        create, struct = lib.oto_kalman_create, "oto_kalman_settings *"
        fields: dict[str, Any] = {
            "lead": lead,
            "taps": settings.taps,
            "tail": config.samples(settings.tail_ms),
        }
    else:
        create, struct = lib.oto_lms_create, "oto_lms_settings *"
        fields = settings.model_dump(exclude={"rule", "frozen", "start_path"}) | {
            "rule": getattr(lib, f"OTO_{settings.rule.upper().replace('-', '_')}"),
        }
        for key in ("whitener", "band_limit"):
            fields[key] = prefilter = _prefilter(config, key)
            fields[f"{key}_length"] = len(prefilter)
    kernel_settings = ffi.new(struct, fields | {"rate_hz": config.rate_hz})
    taps = ffi.from_buffer("float[]", start)
    return owned(create(vector_target(config.vector), kernel_settings, taps, len(start)))


def _prefilter(config: Config, key: str) -> list[float]:
    """The default filters are for 16 kHz. At a multiple of that, spread taps keep their corners."""
    taps = getattr(config.canceller, key)
    is_default = taps == Canceller.model_fields[key].default
    spacing = max(1, round(config.rate_hz / 16_000)) if is_default else 1
    spread = [0.0] * ((len(taps) - 1) * spacing + 1)
    spread[::spacing] = taps
    return spread


def _start_path(config: Config, channel: int) -> NDArray[np.float32]:
    if config.canceller.start_path is None:
        return np.zeros(0, np.float32)
    from otoloop.paths import read_paths

    taps = read_paths(config.canceller.start_path, config.rate_hz, most=config.channels).taps
    return np.ascontiguousarray(taps[:, channel * taps.shape[1] // config.channels], np.float32)
