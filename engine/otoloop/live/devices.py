"""Choosing a device, its rate and its buffers. Nothing is ever opened in another's place."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import log2

from otoloop.errors import OtoloopError, nearest
from otoloop.live.rig import Rig

QUICKEST_FIRST = ("jack", "asio", "core audio", "alsa", "wasapi", "wdm-ks", "directsound", "mme")
COMMON_RATES_HZ = (48_000, 44_100, 96_000, 32_000, 16_000)
# Three periods of this length leave room in the delay budget for the converters and the engine.
PERIOD_S, BUFFERED_PERIODS = 64 / 48_000, 2
# These play wherever the system sends sound just now: once the earpiece is unplugged, aloud.
_FOLLOWS_THE_SYSTEM = re.compile(
    r"(sysdefault|default( sink| source)?|pulse|pipewire|dmix)$"
    r"|microsoft sound mapper|primary sound",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Endpoint:
    """A device as PortAudio lists it."""

    index: int
    name: str
    host_api: str
    inputs: int
    outputs: int
    rate_hz: int
    latency_s: float = 0  # what its host calls low, each way

    @property
    def follows_the_system(self) -> bool:
        return bool(_FOLLOWS_THE_SYSTEM.match(self.name))

    @property
    def lasting_name(self) -> str:
        """Without ALSA's card number, which changes with the order of plugging in."""
        return re.sub(r" \(hw:\d+,\d+\)$", "", self.name)


def choose(rig: Rig, endpoints: Sequence[Endpoint]) -> tuple[Endpoint, Endpoint]:
    """The input and the output that the rig names, under one host API."""
    if not (rig.device and rig.device.strip()):
        raise OtoloopError(
            "Name the device with --device. `otoloop devices` lists them, and"
            " `--device simulated` needs no hardware."
        )
    if rig.host_api:
        apis = {endpoint.host_api for endpoint in endpoints}
        endpoints = [e for e in endpoints if rig.host_api.lower() in e.host_api.lower()]
        if not endpoints:
            hint = nearest(rig.host_api, sorted(apis)) if apis else ""
            raise OtoloopError(f"No device has the host API '{rig.host_api}'. {hint}")
    inputs = _named(rig.device, [e for e in endpoints if e.inputs], "input")
    outputs = _named(rig.output_device or rig.device, [e for e in endpoints if e.outputs], "output")
    shared = {e.host_api for e in inputs} & {e.host_api for e in outputs}
    if not shared:
        raise OtoloopError("The input and the output must have the same host API.")
    api = min(sorted(shared), key=_rank)
    return _only(inputs, api), _only(outputs, api)


def rates_to_try(rig: Rig, source: Endpoint, sink: Endpoint) -> tuple[int, ...]:
    """The best first. ALSA and ASIO report 44.1 kHz as a device's own whenever it can do that."""
    if rig.rate_hz:
        return (rig.rate_hz,)
    own = () if source.host_api in ("ALSA", "ASIO") else (source.rate_hz, sink.rate_hz)
    return tuple(dict.fromkeys([*own, *COMMON_RATES_HZ, source.rate_hz, sink.rate_hz]))


def buffering(rig: Rig, sink: Endpoint, rate_hz: int) -> list[tuple[int | None, float | None]]:
    """Blocks in frames and latencies in seconds to ask for, the best first; None leaves it to the
    host. A host's own low latency may pass the delay budget: ALSA's buffer is 512 frames."""
    if "JACK" in sink.host_api:  # the server decides, and asking for a block adds one of delay
        return [(None, None)]
    if rig.latency_ms:
        return [(rig.block_frames, rig.latency_ms / 1000)]
    if rig.block_frames:
        return [(rig.block_frames, rig.block_frames / rate_hz)]
    period = 2 ** round(log2(PERIOD_S * rate_hz))
    latency_s = BUFFERED_PERIODS * period / rate_hz
    if sink.host_api in ("ALSA", "Core Audio"):  # with no block they choose a tiny period
        return [(period, latency_s), (None, None)]
    if sink.host_api in ("ASIO", "Windows WASAPI") and sink.latency_s > latency_s:
        return [(None, latency_s), (None, None)]
    return [(None, None)]


def _named(name: str, endpoints: Sequence[Endpoint], kind: str) -> list[Endpoint]:
    wanted = name.strip().casefold()
    found = [e for e in endpoints if e.name.casefold() == wanted]
    if not found and not wanted.isdigit():
        found = [e for e in endpoints if wanted in e.name.casefold()]
    if not found:
        names = [e.name for e in endpoints if not e.follows_the_system]
        hint = nearest(name, names) if names else "There are none: is it plugged in?"
        raise OtoloopError(f"No {kind} device is called '{name}'. {hint}")
    if all(e.follows_the_system for e in found):
        raise OtoloopError(
            f"'{found[0].name}' follows the system's choice, and would fall back to the"
            " loudspeaker. Name the interface itself: `otoloop devices` lists them."
        )
    return [e for e in found if not e.follows_the_system]


def _rank(host_api: str) -> int:
    ranks = (rank for rank, name in enumerate(QUICKEST_FIRST) if name in host_api.lower())
    return next(ranks, len(QUICKEST_FIRST))


def _only(endpoints: Sequence[Endpoint], host_api: str) -> Endpoint:
    first, *others = (e for e in endpoints if e.host_api == host_api)
    if others:
        names = ", ".join(f"'{e.name}'" for e in (first, *others))
        raise OtoloopError(f"That name fits several devices: {names}. Give more of it.")
    return first
