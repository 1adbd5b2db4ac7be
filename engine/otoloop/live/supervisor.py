"""Keeps the loop stable: places the canceller, and caps the gain wherever it cannot be trusted."""

import threading
from collections import deque
from collections.abc import Callable
from math import inf

import numpy as np

from otoloop.config.canceller import Canceller
from otoloop.core.kernel import lib
from otoloop.errors import OtoloopError
from otoloop.live import probing
from otoloop.live.calibrating import turned_knob
from otoloop.live.driver import SILENT_S, Driver, Stretch
from otoloop.live.response import Response, compare
from otoloop.paths.response import stable_gain_db

BARE_MARGIN_DB = 3  # under the stable gain, with no canceller
WRONG_MARGIN_DB = 8  # with one that may be wrong, and so may double the feedback
LOUDER_DB = 20  # for a second try
ALIKE = 0.85
STILL_SAMPLES = 0.1
CUT_DB = 6
WARM_S = 3
REVIEW_S = 0.5
FIRST_RETRY_S = 2
RECENT_POLLS = 300  # a second or two
OFF = Canceller(rule="off")


class Supervisor:
    """`start` and `step` belong to the control thread. The rest may be called from any."""

    def __init__(self, driver: Driver, note: Callable[[str], None]) -> None:
        self._driver, self._note = driver, note
        self._ears = range(driver.config.ears)
        self._lock = threading.RLock()
        self.chosen = driver.config.canceller
        self.frozen = self.chosen.frozen
        self.muted = self.bypassed = self.aligning = False
        self.gains_db = [driver.config.forward.gain_db for _ in self._ears]
        self.caps_db: list[float | None] = [None for _ in self._ears]
        self.responses: list[Response] = []
        self.realignments = 0
        self._started = self._was_silent = self._unchecked = self._doubted = False
        self._fits = False  # whether the canceller in use has been seen to match the path
        self._warm: set[str] = set()
        self._adapting_since = self._reviewed = self._alerts = self._fine_ticks = 0
        self._howls = [0 for _ in self._ears]
        self._retry_s, self._retry_at = FIRST_RETRY_S, 0
        self._floors_db = [inf for _ in self._ears]
        self._recent: deque[Stretch] = deque(maxlen=RECENT_POLLS)
        driver.listeners.append(self._recent.append)

    @property
    def heard(self) -> bool:
        return any(response.heard for response in self.responses)

    def start(self) -> None:
        with self._lock:
            self._align()

    def step(self) -> None:
        driver = self._driver
        driver.poll()
        with self._lock:
            if driver.silent and not self._was_silent:
                self._note(probing.SILENCE)
            self._was_silent = driver.silent
            if self._needs_aligning() and not self.muted:  # muted means no probe either
                self._align()
            elif self._started and driver.sample > self._reviewed + self._samples(REVIEW_S):
                self._review()
                self._look_again()

    def set_gain(self, gain_db: float, ear: int | None) -> None:
        self._driver.change("gain_db", gain_db, ear)
        for each in self._ears if ear is None else [ear]:
            self._doubted |= self._unchecked and gain_db > self._floors_db[each]
            self.gains_db[each] = gain_db

    def mute(self, muted: bool) -> None:
        self.muted = muted
        if muted or self._started:
            self._driver.change("mute", muted)

    def freeze(self, frozen: bool) -> None:
        with self._lock:
            self._note_warmth()
            self.frozen, self._adapting_since = frozen, self._driver.sample
            self._settle()

    def switch(self, chosen: Canceller, bypassed: bool) -> None:
        """The gain first drops to where any canceller is stable. One that has learned before earns
        it back at once; a cold one gets it back slowly; with none it stays down."""
        with self._lock:
            wanted = OFF if bypassed else chosen
            if _key(wanted) != _key(self._in_use):
                self._note_warmth()
                stable_db = [self._stable_db(ear) for ear in self._ears]
                self._fits = _key(wanted) in self._warm
                try:
                    self._cap([db - WRONG_MARGIN_DB for db in stable_db])
                    self._driver.change("canceller", wanted.model_dump(mode="json"))
                except OtoloopError:
                    self._fits = _key(self._in_use) in self._warm
                    self._settle()
                    raise
                self.chosen, self.bypassed = chosen, bypassed
                self._adapting_since = self._driver.sample
                self._settle(stable_db)
                if self._fits:
                    self._driver.change("brake", "judge")
            self.chosen, self.bypassed = chosen, bypassed

    @property
    def _in_use(self) -> Canceller:
        return OFF if self.bypassed else self.chosen

    def _needs_aligning(self) -> bool:
        driver = self._driver
        if driver.silent or not self._started:
            return not driver.silent
        if driver.alerts != self._alerts:
            # At low gain the brake cannot see a shift, so look before the gain is next raised.
            self._alerts = driver.alerts
            self._unchecked |= self._in_use.rule != "off" and any(
                gain_db < floor_db + WRONG_MARGIN_DB
                for gain_db, floor_db in zip(self.gains_db, self._floors_db, strict=True)
            )
        return driver.held or self._doubted

    def _align(self) -> None:
        driver, was_heard, first = self._driver, self.heard, not self._started
        self.aligning = True
        driver.change("brake", "hold")
        found = self._probe_again() if was_heard else probing.probe_loop(driver)
        if any(response.silent for response in found):
            driver.wait(SILENT_S)
            return  # still held, until the microphone comes to life
        self.responses = found
        if not self.heard:
            if not (first and driver.routing.calibrated):
                self._fits = False
                self._open("free", interim=True)
            self.responses = probing.probe_loop(driver, long=True)
        if first and (fault := turned_knob(driver.routing, self.responses)):
            raise OtoloopError(f"Stayed muted. {fault}")
        if self.heard:
            self._place(first)
        else:
            self._open("free")
        self._started, self._unchecked, self._doubted = True, False, False
        driver.change("mute", self.muted)
        driver.catch_up()
        self.aligning, self._alerts = False, driver.alerts
        self.realignments += not first
        if first or self.heard != was_heard:
            self._report()

    def _probe_again(self) -> list[Response]:
        """With the path known, the probe need be no louder than the background asks."""
        if self._in_use.rule == "off":
            return probing.probe_loop(self._driver)
        background = np.concatenate([stretch.cancelled for stretch in self._recent])
        spare_db = probing.spare_db(self._driver, background, self.responses)
        for quieter_db in (spare_db, spare_db - LOUDER_DB):
            if quieter_db > 0:
                found = probing.probe_loop(self._driver, quieter_db=quieter_db)
                same_ears = [r.heard for r in found] == [r.heard for r in self.responses]
                if same_ears and self._match(found)[1] > ALIKE:
                    return found
        return probing.probe_loop(self._driver)

    def _place(self, first: bool) -> None:
        driver = self._driver
        ears = [ear for ear in self._ears if self.responses[ear].heard]
        found = [self.responses[ear] for ear in ears]
        shift, likeness = self._match(self.responses)
        self._fits = likeness > ALIKE and self._move(shift)
        if self._fits:
            self._open("resume")
        else:
            self._warm.clear()
            self._adapting_since = driver.sample
            driver.change("round_trip", probing.round_trip(found))
            self._open("free", interim=True)
        if first or not self._fits:
            # The canceller learns from a second probe, which also shows if the loop stands still.
            again = probing.probe_loop(driver)
            moved, likeness = compare(found, [again[ear] for ear in ears])
            moved = abs(moved - self._fits * self._fine_ticks / driver.sample_ticks)
            device = driver.routing.device
            may_drift = first and (moved > STILL_SAMPLES or device.input != device.output)
            if may_drift and (ppm := probing.probe_drift(driver, ears[0])):
                raise OtoloopError(probing.drift_message(ppm))
            if moved > 1 and likeness > ALIKE:
                driver.change("brake", "hold")
            self._settle()

    def _match(self, found: list[Response]) -> tuple[float, float]:
        """How far the loop lies from what the canceller has learned, and how alike they are."""
        ears = [ear for ear in self._ears if found[ear].heard]
        learned = [Response.of_filter(self._driver.estimate(ear), self._rate_hz) for ear in ears]
        return compare(learned, [found[ear] for ear in ears]) if ears else (0.0, 0.0)

    def _move(self, shift: float) -> bool:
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
        if ticks and self._started:
            moved_ms = 1000 * ticks / driver.sample_ticks / self._rate_hz
            self._note(f"The round trip moved by {moved_ms:+.2f} ms. The canceller has followed.")
        return True

    def _open(self, brake: str, interim: bool = False) -> None:
        """Let the sound through, at a gain that suits what is known. In the `interim`, while a
        second probe plays, that is little."""
        driver = self._driver
        for ear, response in enumerate(self.responses):
            driver.change("brake_band_hz", response.peak_hz, ear)
        self._review()
        if interim:
            self._cap([db if self.heard else min(db, 0) for db in self._floors_db])
            self._set_adaptation()
        else:
            self._settle()
        driver.change("brake", brake)
        driver.change("mute", self.muted)

    def _settle(self, stable_db: list[float] | None = None) -> None:
        """Lift the cap where a canceller is at work, and set it where none is."""
        self._set_adaptation()
        caps_db: list[float | None] = []
        for ear, response in enumerate(self.responses):
            present = self._in_use.rule != "off"
            if present and response.heard and (self._fits or not self.frozen):
                caps_db.append(None)
            else:
                subtracts = present and self._driver.estimate(ear).any()
                stable = stable_db[ear] if stable_db else self._stable_db(ear)
                caps_db.append(stable - (WRONG_MARGIN_DB if subtracts else BARE_MARGIN_DB))
        self._cap(caps_db)

    def _set_adaptation(self) -> None:
        for ear, response in enumerate(self.responses):
            self._driver.change("freeze", self.frozen or not response.heard, ear)

    def _cap(self, caps_db: list[float | None]) -> None:
        for ear, cap_db in enumerate(caps_db):
            self.caps_db[ear] = cap_db = None if cap_db is None else min(cap_db, 200)
            self._driver.change("cap_db", cap_db, ear)

    def _review(self) -> None:
        """Let the brake's floor follow the path, as a telephone comes and goes."""
        self._reviewed = self._driver.sample
        for ear in self._ears:
            floor_db = min(self._stable_db(ear) - WRONG_MARGIN_DB, 200)
            if not -1 < floor_db - self._floors_db[ear] < 3:
                self._floors_db[ear] = floor_db
                self._driver.change("brake_gain_db", floor_db, ear)

    def _look_again(self) -> None:
        """The gain is being cut, and the canceller has found little to cancel. Perhaps a path has
        opened, or the loop has moved unseen. Loud sound looks the same, so tries grow rarer."""
        driver = self._driver
        if self._in_use.rule == "off" or self.frozen or driver.sample < self._retry_at:
            return
        for ear, response in enumerate(self.responses):
            status = driver.status(ear)
            cut = status.howls > self._howls[ear] or status.guard_db + status.caution_db < -CUT_DB
            self._howls[ear] = status.howls
            if cut and (
                not response.heard or self._learned_db(ear) > response.stable_gain_db + CUT_DB
            ):
                self._doubted = True
                self._retry_s *= 2
                self._retry_at = driver.sample + self._samples(self._retry_s)

    def _learned_db(self, ear: int) -> float:
        return stable_gain_db(Response.of_filter(self._driver.estimate(ear), self._rate_hz).taps)

    def _stable_db(self, ear: int) -> float:
        """With no canceller: by the probe or by what has been learned since, whichever is less."""
        return min(self.responses[ear].stable_gain_db, self._learned_db(ear))

    def _note_warmth(self) -> None:
        adapted = not self.frozen and self._driver.sample > self._adapting_since + self._samples(
            WARM_S
        )
        if self._in_use.rule != "off" and (adapted or self._fits):
            self._fits = True
            self._warm.add(_key(self._in_use))

    def _report(self) -> None:
        driver = self._driver
        for ear, response in enumerate(self.responses):
            side = ("Left: ", "Right: ")[ear] if len(self._ears) > 1 else ""
            cap_db = self.caps_db[ear]
            if response.heard:
                found = f"Stable up to {response.stable_gain_db:.1f} dB of gain with no canceller."
            else:
                found = "No feedback path can be heard, as with closed headphones: not cancelling."
            held = "" if cap_db is None or cap_db > 90 else f" Gain is capped at {cap_db:.1f} dB."
            self._note(side + found + held)
        self._note(str(probing.whole_delay(driver, self.heard)))

    @property
    def _rate_hz(self) -> int:
        return self._driver.config.rate_hz

    def _samples(self, seconds: float) -> int:
        return round(seconds * self._rate_hz)


def _key(canceller: Canceller) -> str:
    return canceller.model_dump_json()
