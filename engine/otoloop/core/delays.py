"""How the engine's delay is made up."""

from dataclasses import dataclass
from math import floor

from otoloop.config import Config
from otoloop.core.kernel import HOP
from otoloop.errors import OtoloopError

LIMITER_MS = 0.25


@dataclass(frozen=True)
class Delays:
    """In samples at the engine's rate."""

    limiter: int
    stage: int
    padding: int
    round_trip: int

    @property
    def forward(self) -> int:
        return self.limiter + self.stage + self.padding


def lookahead(config: Config) -> int:
    return floor(LIMITER_MS * config.rate_hz / 1000)


def plan_delays(config: Config, round_trip: int, stage: int, lead: int) -> Delays:
    """`stage` is the chain's latency; the canceller looks `lead` ahead of the round trip."""
    limiter = lookahead(config)
    least = max(0, HOP - max(0, round_trip - lead))  # a hop's reference must be known ahead
    if config.forward.delay_ms == "auto":
        padding = config.samples(config.forward.loop_ms) - round_trip - limiter - stage
        return Delays(limiter, stage, max(padding, least), round_trip)
    padding = config.samples(config.forward.delay_ms) - limiter - stage
    if padding < least:
        shortest_ms = 1000 * (limiter + stage + least) / config.rate_hz
        raise OtoloopError(
            f"forward.delay_ms cannot be {config.forward.delay_ms:g}: with a round trip of"
            f" {round_trip} samples, this configuration needs at least {shortest_ms:.4g} ms."
        )
    return Delays(limiter, stage, padding, round_trip)
