"""Measurements of the loop, made inside the running stream."""

from dataclasses import dataclass

from otoloop.core.probes import Probe
from otoloop.live.devices import PERIOD_S
from otoloop.live.driver import Driver
from otoloop.live.response import Response, drift_ppm, find_response, follow
from otoloop.sound import Samples

SHORT_MS, LONG_MS, DRIFT_MS = 250, 1000, 1800
LONG_LOUDER_DB = 6
ABOVE_BACKGROUND_DB, MOST_SPARED_DB = 2, 40
TAIL_S, LONG_TAIL_S = 0.04, 0.25
GUARD_MS = 0.625  # a path's faint first taps come before its onset shows
BUDGET_MS = 10

SILENCE = (
    "The microphone gives exact zeros. Is it muted, or on another channel? On macOS, allow this"
    " terminal under System Settings, Privacy & Security, Microphone."
)


def probe_loop(driver: Driver, long: bool = False, quieter_db: float = 0) -> list[Response]:
    """Each microphone's response, from its ear's output back to the engine's input."""
    level_dbfs = driver.routing.probe_dbfs + (LONG_LOUDER_DB if long else 0) - quieter_db
    probe = Probe(
        duration_ms=LONG_MS if long else SHORT_MS, level_dbfs=level_dbfs, seed=driver.sample
    )
    played, mic = driver.play(probe, _tail_s(driver, LONG_TAIL_S if long else TAIL_S))
    pairs = zip(played.T.repeat(driver.config.microphones, axis=0), mic.T, strict=True)
    return [find_response(*pair, driver.config.rate_hz) for pair in pairs]


def spare_db(driver: Driver, background: Samples, responses: list[Response]) -> float:
    """By how much a probe may be quieter than usual and still stand out, where these paths are
    strong, from a background[frame, channel] like this. It then hides under the aid's sound."""
    needed = [
        r.equal_echo_dbfs(mic) for r, mic in zip(responses, background.T, strict=True) if r.heard
    ]
    return min(
        max(driver.routing.probe_dbfs - max(needed) - ABOVE_BACKGROUND_DB, 0), MOST_SPARED_DB
    )


def probe_drift(driver: Driver, channel: int) -> float:
    """The speed at which the round trip grows, in parts per million; 0 if it stands still."""
    probe = Probe(duration_ms=DRIFT_MS, level_dbfs=driver.routing.probe_dbfs, seed=driver.sample)
    played, mic = driver.play(probe, _tail_s(driver, TAIL_S))
    ear = channel // driver.config.microphones
    return drift_ppm(*follow(played[:, ear], mic[:, channel], driver.config.rate_hz, parts=6))


def drift_message(ppm: float) -> str:
    return (
        f"The input's and the output's clocks drift apart by {abs(ppm):.0f} ppm, so the feedback"
        " path never stands still. Put the microphone and the receiver on one interface."
    )


def round_trip(responses: list[Response]) -> int:
    """Where a canceller should begin, in samples. At least one response must have been heard."""
    guard = round(GUARD_MS * responses[0].rate_hz / 1000)
    return max(0, min(response.onset for response in responses if response.heard) - guard)


@dataclass(frozen=True)
class Delay:
    """From microphone to receiver. If no path was heard, the round trip is the host's claim."""

    total_ms: float
    round_trip_ms: float
    engine_ms: float  # rate conversion included
    measured: bool
    advice: str | None

    def __str__(self) -> str:
        source = "round trip" if self.measured else "unmeasured, as the host reports"
        verdict = f"over the {BUDGET_MS} ms budget. {self.advice}" if self.advice else None
        return (
            f"Delay {self.total_ms:.1f} ms ({self.engine_ms:.1f} engine, {self.round_trip_ms:.1f}"
            f" {source}): {verdict or f'within the {BUDGET_MS} ms budget.'}"
        )


def whole_delay(driver: Driver, measured: bool) -> Delay:
    delays, conversion_ms = driver.engine.delays, driver.routing.conversion_ms
    sample_ms = 1000 / driver.config.rate_hz
    engine_ms = delays.forward * sample_ms + conversion_ms
    rig_ms = max(delays.round_trip * sample_ms - conversion_ms, 0)
    rig_ms = rig_ms if measured else 1000 * max(driver.stream.latency_s, driver.block_s)
    total_ms = engine_ms + rig_ms
    if total_ms <= BUDGET_MS:
        advice = None
    elif total_ms - delays.padding * sample_ms <= BUDGET_MS:
        advice = "Lower forward.delay_ms, or use --config low-latency."
    else:
        advice = _shorter_round_trip(driver)
    return Delay(total_ms, rig_ms, engine_ms, measured, advice)


def _shorter_round_trip(driver: Driver) -> str:
    """The host's period sets the delay. A block under it only cuts the period up."""
    device, period = driver.routing.device, driver.counts.period_frames
    if "JACK" in device.host_api:
        how = "Shorten it in the JACK server's settings (for the software earpiece, --block)"
    elif period > driver.counts.block_frames:
        how = "--block cannot shorten it: look in the driver's or the sound server's settings"
    elif driver.block_s > 1.5 * PERIOD_S:
        how = f"Try --block {period // 2}"
    else:
        how = "That is short, so the delay lies in its buffers or converters: lower any latency_ms"
    return (
        f"The host's period is {period} frames. {how}, or use a quicker --host-api or a wired"
        " interface."
    )


def _tail_s(driver: Driver, spare_s: float) -> float:
    return max(driver.buffered_s, driver.engine.delays.round_trip / driver.config.rate_hz) + spare_s
