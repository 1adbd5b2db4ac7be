"""Keeps the loop stable: decides when to measure it, and sees every change that a user makes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import Any

from otoloop.config.canceller import Canceller
from otoloop.core.commands import Change
from otoloop.core.state import State
from otoloop.live import probing
from otoloop.live.alignment import Aligner
from otoloop.live.driver import Driver, ProbeInterruptedError
from otoloop.live.gain_limits import WRONG_MARGIN_DB, GainLimits, peak_gain_db
from otoloop.live.onset import OnsetDetector

CUT_DB = 6
REVIEW_S = 0.5
FIRST_RETRY_S = 2
OFF = {"rule": "off"}


class Phase(Enum):
    HELD = auto()  # the loop must be measured, as soon as no ear is muted
    ALIGNING = auto()  # probes are playing
    NO_INPUT = auto()  # held, until the microphone gives more than zeros
    RUNNING = auto()
    UNVERIFIED = auto()  # running, since an xrun at a gain too low to show a shift of the loop


OPEN = Phase.RUNNING, Phase.UNVERIFIED


class Supervisor:
    """`start` and `step` belong to the control thread. `change` may be called from any."""

    def __init__(self, driver: Driver, note: Callable[[str], None]) -> None:
        self._driver, self._engine, self._note = driver, driver.engine, note
        self._ears = range(driver.config.ears)
        self.lock = threading.RLock()  # a mute never takes it, and no probe plays under it
        self.phase = Phase.HELD
        self.limits = GainLimits(driver)
        self.bypassed: Canceller | None = None  # the canceller that is waiting to come back
        self.alignments = 0
        self._aligner = Aligner(driver, self.limits, self._locked, note)
        self._onsets = OnsetDetector(driver)
        self._alerts = self._reviewed = 0
        self._howls = [0 for _ in self._ears]
        self._failed: list[str] = []
        self._retry_s, self._retry_at = FIRST_RETRY_S, 0
        self._engine.check = self._check

    @property
    def chosen(self) -> Canceller:
        return self.bypassed or self._engine.state.cancellers[0]

    def start(self) -> None:
        self._align()

    def step(self) -> None:
        self._driver.poll()
        due = self._driver.sample > self._reviewed + self._samples(REVIEW_S)
        # Under the lock, this would hold a user's change up for tens of milliseconds.
        reading = self.limits.read_path() if due and self.phase in OPEN else None
        with self._locked():
            self._enter(self._next_phase())
            self._note_failures()
            if reading and self.phase in OPEN:
                self._reviewed = self._driver.sample
                self.limits.follow_path(reading)
                self._look_for_new_path()
        if self.phase in OPEN and self._howl_begins():
            self._enter(Phase.HELD)
        if self.phase is Phase.HELD and not self._driver.muted:
            self._align()

    def change(self, name: str, value: Any, ear: int | None = None) -> Change:
        """A change of the engine, or `bypass`. A canceller is given as its section."""
        if name in ("mute", "mark"):
            return self._driver.change(name, value, ear)
        with self.lock:
            if name == "bypass":
                chosen = self.chosen
                change = self._apply("canceller", OFF if value else chosen)
                self.bypassed = chosen if value else None
            elif name == "canceller" and self.bypassed:
                change = self._apply("canceller", OFF)
                self.bypassed = Canceller.model_validate(value)
            else:
                change = self._apply(name, value, ear)
                if self._engine.state.cancellers[0].rule != "off":  # a program brought its own
                    self.bypassed = None
            return change

    def _apply(self, name: str, value: Any, ear: int | None = None) -> Change:
        if name == "freeze":
            self.limits.note_convergence()
        try:
            return self._driver.change(name, value, ear)
        finally:
            self.limits.after_change()

    def _check(self, before: State, after: State) -> None:
        """The stable-gain check. The engine calls it ahead of every change of its state."""
        if self.phase is Phase.UNVERIFIED and after.cancellers[0].rule != "off":
            for ear, floor_db in enumerate(self.limits.floors_db):
                if peak_gain_db(after, ear) > max(peak_gain_db(before, ear), floor_db):
                    self._enter(Phase.HELD)
        self.limits.before_change(after.cancellers[0])

    def _next_phase(self) -> Phase:
        driver = self._driver
        if driver.silent:
            return Phase.NO_INPUT
        if driver.held or self.phase is Phase.NO_INPUT:
            return Phase.HELD
        if driver.alerts != self._alerts:
            self._alerts, state = driver.alerts, self._engine.state
            if self.phase is Phase.RUNNING and any(
                peak_gain_db(state, ear) < self.limits.floors_db[ear] + WRONG_MARGIN_DB
                for ear in self._ears
            ):
                return Phase.UNVERIFIED
        return self.phase

    def _enter(self, phase: Phase) -> None:
        if phase is not self.phase:
            if phase is Phase.NO_INPUT:
                self._note(probing.SILENCE)
            if phase in (Phase.HELD, Phase.NO_INPUT):
                self._driver.change("brake", "hold")
            self.phase = phase

    def _align(self) -> None:
        was_heard, first = self.limits.heard(), not self.alignments
        self.phase = Phase.ALIGNING
        try:
            aligned = self._aligner.align(first)
        except ProbeInterruptedError:
            self._enter(Phase.HELD)
            return
        self._enter(Phase.RUNNING if aligned else Phase.NO_INPUT)
        if aligned:
            # What went before has been dealt with, and the canceller needs a moment to settle.
            self._alerts, self._reviewed = self._driver.alerts, self._driver.sample
            self._howls = [self._driver.status(ear).howls for ear in self._ears]
            self.alignments += 1
            if first or self.limits.heard() != was_heard:
                self._report()

    def _note_failures(self) -> None:
        failed = self._engine.failed()
        if set(failed) - set(self._failed):
            self.limits.apply()  # without its canceller, the loop bears less
            for note in self._engine.notes():
                self._note(note)
        self._failed = failed

    def _howl_begins(self) -> bool:
        suspects = (self._onsets.suspect(ear) for ear in self._ears if not self.limits.heard(ear))
        return any(suspect and self._onsets.confirm(*suspect) for suspect in suspects)

    def _look_for_new_path(self) -> None:
        """The gain is being cut, and the canceller has found little to cancel. Perhaps a path has
        opened, or the loop has moved unseen. Loud sound looks the same, so tries grow rarer."""
        limits, state = self.limits, self._engine.state
        if not limits.cancelling or state.frozen or self._driver.sample < self._retry_at:
            return
        for ear in self._ears:
            status = self._driver.status(ear)
            cut = status.howls > self._howls[ear] or status.guard_db + status.caution_db < -CUT_DB
            self._howls[ear] = status.howls
            unlearned = limits.learned_db[ear] > limits.probed_db(ear) + CUT_DB
            if cut and (unlearned or not limits.heard(ear)):
                self._enter(Phase.HELD)
                self._retry_s *= 2
                self._retry_at = self._driver.sample + self._samples(self._retry_s)
                return

    def _report(self) -> None:
        limits = self.limits
        for ear, cap_db in enumerate(limits.caps_db):
            side = ("Left: ", "Right: ")[ear] if len(self._ears) > 1 else ""
            if limits.heard(ear):
                found = f"Stable up to {limits.probed_db(ear):.1f} dB of gain with no canceller."
            else:
                found = "No feedback path can be heard, as with closed headphones: not cancelling."
            held = "" if cap_db is None or cap_db > 90 else f" Gain is capped at {cap_db:.1f} dB."
            self._note(side + found + held)
        self._note(str(probing.whole_delay(self._driver, limits.heard())))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """The lock, for the control thread, which feeds the watchdog while it waits."""
        while not self.lock.acquire(blocking=False):
            self._driver.poll()
        try:
            yield
        finally:
            self.lock.release()

    def _samples(self, seconds: float) -> int:
        return self._driver.config.samples(1000 * seconds)
