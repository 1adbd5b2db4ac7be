"""Measures the loop with probes, and places the canceller on it."""

from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np

from otoloop.core.kernel import lib
from otoloop.errors import OtoloopError
from otoloop.live import probing
from otoloop.live.calibrating import turned_knob
from otoloop.live.driver import SILENT_S, Driver, Stretch
from otoloop.live.gain_limits import GainLimits, peak_gain_db
from otoloop.live.response import Response, compare
from otoloop.units import from_db

LOUDER_DB = 20  # for a second try
ALIKE = 0.85
STILL_SAMPLES = 0.1
RECENT_POLLS = 300  # a second or two


class Aligner:
    """For the control thread. It takes the lock between probes only, so no change waits for one."""

    def __init__(
        self,
        driver: Driver,
        limits: GainLimits,
        locked: Callable[[], AbstractContextManager[None]],
        note: Callable[[str], None],
    ) -> None:
        self._driver, self._limits, self._locked, self._note = driver, limits, locked, note
        self._rate_hz = driver.config.rate_hz
        self._fine_ticks = 0
        self._recent: deque[Stretch] = deque(maxlen=RECENT_POLLS)
        driver.listeners.append(self._recent.append)

    def align(self, first: bool) -> bool:
        """Returns False, with the sound still held, if the microphone is dead."""
        driver = self._driver
        driver.change("brake", "hold")
        found, quieter_db = (probing.probe_loop(driver), 0.0) if first else self._probe_again()
        if any(response.silent for response in found):
            driver.wait(SILENT_S)
            return False
        if not _heard(found):
            if not (first and driver.routing.calibrated):
                self._open(found, converged=False, provisional=True)
            found = probing.probe_loop(driver, long=True)
        if first and (fault := turned_knob(driver.routing, found)):
            raise OtoloopError(f"Stayed muted. {fault}")
        if _heard(found):
            self._place(found, first, quieter_db)
        else:
            self._open(found, converged=False, provisional=False)
        driver.catch_up()
        return True

    def _probe_again(self) -> tuple[list[Response], float]:
        """The probe need be no louder than the background asks. Returns by how much quieter."""
        driver, known = self._driver, self._limits.responses
        was_heard = self._limits.heard()
        if not was_heard:  # a path that matters is at least strong enough to howl
            state, ears = driver.engine.state, range(driver.config.ears)
            taps = np.zeros(self._rate_hz // 100)
            taps[0] = from_db(-max(peak_gain_db(state, ear) for ear in ears))
            known = [Response(taps, 0, self._rate_hz)] * driver.config.channels
        if self._limits.cancelling or not was_heard:
            background = np.concatenate([stretch.cancelled for stretch in self._recent])
            spare_db = probing.spare_db(driver, background, known)
            for quieter_db in (spare_db, spare_db - LOUDER_DB):
                if quieter_db > 0:
                    found = probing.probe_loop(driver, quieter_db=quieter_db)
                    as_known = _heard(found) == _heard(known) and self._match(found)[1] > ALIKE
                    if as_known if was_heard else _heard(found):
                        return found, quieter_db
        return probing.probe_loop(driver), 0

    def _place(self, found: list[Response], first: bool, quieter_db: float) -> None:
        driver, channels = self._driver, _heard(found)
        heard = [found[channel] for channel in channels]
        with self._locked():
            shift, likeness = self._match(found)
            converged = likeness > ALIKE and self._move(shift, quietly=first)
            if not converged:
                driver.change("round_trip", probing.round_trip(heard))
            self._open(found, converged, provisional=not converged)
        if converged and not first:
            return
        # The canceller learns from a second probe, which also shows if the loop stands still.
        again = probing.probe_loop(driver, quieter_db=quieter_db)
        moved, likeness = compare(heard, [again[channel] for channel in channels])
        moved = abs(moved - converged * self._fine_ticks / driver.sample_ticks)
        device = driver.routing.device
        may_drift = first and (moved > STILL_SAMPLES or device.input != device.output)
        if may_drift and (ppm := probing.probe_drift(driver, channels[0])):
            raise OtoloopError(probing.drift_message(ppm))
        if moved > 1 and likeness > ALIKE:
            driver.change("brake", "hold")
        with self._locked():
            self._limits.provisional = False
            self._limits.apply()

    def _open(self, found: list[Response], converged: bool, provisional: bool) -> None:
        """Let the sound through, at a gain that suits what is known."""
        with self._locked():
            self._limits.measured(found, converged)
            self._limits.provisional = provisional
            self._limits.apply()
            self._driver.change("brake", "resume" if converged else "free")
            self._driver.fade_in()

    def _match(self, found: list[Response]) -> tuple[float, float]:
        """How far the loop lies from what the canceller has learned, and how alike they are."""
        channels = _heard(found)
        learned = [Response.of_filter(self._driver.estimate(c), self._rate_hz) for c in channels]
        return compare(learned, [found[c] for c in channels]) if channels else (0.0, 0.0)

    def _move(self, shift: float, quietly: bool) -> bool:
        """Follow a shift of whole device frames, so exactly that nothing has to be relearned."""
        driver = self._driver
        ticks = round(shift * driver.sample_ticks / driver.frame_ticks) * driver.frame_ticks
        fine_ticks = (self._fine_ticks - ticks) % driver.sample_ticks
        samples = (ticks + fine_ticks - self._fine_ticks) // driver.sample_ticks
        round_trip = driver.engine.delays.round_trip + samples
        if not 0 <= round_trip <= driver.engine.max_round_trip:
            return False
        if samples:
            driver.change("round_trip", round_trip)
        self._fine_ticks = fine_ticks
        lib.oto_live_set_fine_delay(driver.kernel, fine_ticks)
        if ticks and not quietly:
            moved_ms = 1000 * ticks / driver.sample_ticks / self._rate_hz
            self._note(f"The round trip moved by {moved_ms:+.2f} ms. The canceller has followed.")
        return True


def _heard(responses: list[Response]) -> list[int]:
    """The channels in which a path was found."""
    return [channel for channel, response in enumerate(responses) if response.heard]
