"""Builds the kernel's canceller for a configuration."""

import numpy as np

from otoloop.config import Config
from otoloop.core.kernel import Pointer, ffi, lib, owned, vector_target


def build_canceller(config: Config, ear: int, round_trip: int) -> Pointer:
    """A cold canceller, or one started from `start_path`. NULL for the rule `off`."""
    settings = config.canceller
    if settings.rule == "off":
        return ffi.NULL
    start = np.zeros(0, np.float32)
    lms = settings.model_dump(exclude={"rule", "frozen", "start_path"}) | {
        "rule": getattr(lib, f"OTO_{settings.rule.upper().replace('-', '_')}"),
        "rate_hz": config.rate_hz,
        "whitener_length": len(settings.whitener),
        "band_limit_length": len(settings.band_limit),
    }
    return owned(
        lib.oto_lms_create(
            vector_target(config.vector),
            ffi.new("oto_lms_settings *", lms),
            ffi.from_buffer("float[]", start),
            len(start),
        )
    )
