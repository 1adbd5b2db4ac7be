"""The delay from microphone to receiver on a live rig, part by part."""

from otoloop.config import Config
from otoloop.core.engine import Engine
from otoloop.errors import OtoloopError
from otoloop.fitting.testbox import Box
from otoloop.live.conversion import SPEECH_BAND_HZ, conversion_delay_ms

PARTS = {
    "rig_ms": "Converters and buffers (as given)",
    "conversion_ms": "Rate conversion, in and out",
    "canceller_ms": "Canceller",
    "stages_ms": "Stages",
    "compressor_ms": "Compressor",
    "limiter_ms": "Limiter",
    "padding_ms": "Padding",
    "total_ms": "Total",
}


def delay_budget(config: Config, device_rate_hz: int, rig_ms: float) -> dict[str, float]:
    """Filters count with their mean group delay from 1 to 4 kHz, for the slower ear."""
    if not (8_000 <= device_rate_hz <= 384_000 and 0 <= rig_ms <= 500):
        raise OtoloopError("A rig runs at 8,000 to 384,000 Hz, and takes 0 to 500 ms.")
    conversion_ms, sample_ms = (
        conversion_delay_ms(config.rate_hz, device_rate_hz),
        1000 / config.rate_hz,
    )
    if config.forward.delay_ms != "auto":  # live mode counts the conversion as part of it
        config = config.updated({"forward.delay_ms": config.forward.delay_ms - conversion_ms})
    delays = Engine(config, config.samples(rig_ms + conversion_ms)).delays
    own, filter_ms = 0, 0.0
    if config.fitting:
        box = Box(config.model_copy(update={"stages": (), "programs": {}, "microphones": 1}))
        own, filter_ms = box.delays.stage, box.group_delays_ms(SPEECH_BAND_HZ).mean(0).max()
    parts = {
        "rig_ms": rig_ms,
        "conversion_ms": conversion_ms,
        "canceller_ms": 0.0,  # it subtracts from each sample as it comes
        "stages_ms": (delays.stage - own) * sample_ms,
        "compressor_ms": own * sample_ms + float(filter_ms),
        "limiter_ms": delays.limiter * sample_ms,
        "padding_ms": delays.padding * sample_ms,
    }
    return parts | {"total_ms": sum(parts.values())}
