"""Builds the kernel's canceller for a configuration."""

import numpy as np
from numpy.typing import NDArray

from otoloop.config import Config
from otoloop.core.kernel import Pointer, ffi, lib, owned, vector_target

LEAD_MS = 0.5  # by which the round trip may be shorter than the Kalman canceller was told


def build_canceller(config: Config, ear: int, round_trip: int) -> Pointer:
    """A cold canceller, or one started from `start_path`. NULL for the rule `off`."""
    settings = config.canceller
    if settings.rule == "off":
        return ffi.NULL
    start = _start_path(config, ear)
    if settings.rule == "kalman":
        lead = min(config.samples(LEAD_MS), round_trip)
        start = np.pad(start, (lead, 0)) if len(start) else start
        create, struct = lib.oto_kalman_create, "oto_kalman_settings *"
        fields = {"lead": lead, "taps": settings.taps, "tail": config.samples(settings.tail_ms)}
    else:
        create, struct = lib.oto_lms_create, "oto_lms_settings *"
        fields = settings.model_dump(exclude={"rule", "frozen", "start_path"}) | {
            "rule": getattr(lib, f"OTO_{settings.rule.upper().replace('-', '_')}"),
            "whitener_length": len(settings.whitener),
            "band_limit_length": len(settings.band_limit),
        }
    kernel_settings = ffi.new(struct, fields | {"rate_hz": config.rate_hz})
    taps = ffi.from_buffer("float[]", start)
    return owned(create(vector_target(config.vector), kernel_settings, taps, len(start)))


def _start_path(config: Config, ear: int) -> NDArray[np.float32]:
    if config.canceller.start_path is None:
        return np.zeros(0, np.float32)
    from otoloop.paths import read_paths

    taps = read_paths(config.canceller.start_path, config.rate_hz, most=config.ears).taps
    return np.ascontiguousarray(taps[:, ear % taps.shape[1]], np.float32)
