"""The gain that the loop can bear, and the two limits in the kernel that follow from it.

The cap holds wherever no canceller can be trusted. The floor is where the gain drops after an xrun.
The kernel applies both to the whole chain's gain, whatever fitting, stage or program gives it.
"""

from dataclasses import dataclass
from math import inf
from pathlib import Path

import numpy as np

from otoloop.config.canceller import Canceller
from otoloop.config.steps import names_code
from otoloop.core.state import State
from otoloop.live.driver import Driver
from otoloop.live.response import Response
from otoloop.paths.response import stable_gain_db

BARE_MARGIN_DB = 3  # under the stable gain, with no canceller
WRONG_MARGIN_DB = 8  # with one that may be wrong, and so may double the feedback
HIGHEST_DB = 200
CONVERGENCE_S = 3
FREQUENCIES = 129


@dataclass(frozen=True)
class PathReading:
    cancellers: tuple[Canceller, ...]  # it is void once these have been changed
    learned_db: list[float] | None


class GainLimits:
    """Its lists are by ear, but `responses` are by channel. The supervisor's lock guards it."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._engine = driver, driver.engine
        self._ears = range(driver.config.ears)
        self.responses: list[Response] = []
        self.provisional = False  # while a second probe plays, the gain stays at the floor
        self.caps_db: list[float | None] = [None for _ in self._ears]
        self.floors_db = [inf for _ in self._ears]
        self.learned_db = [inf for _ in self._ears]  # stable gain, by the canceller's estimate
        self._canceller = _identity(self._engine.state.cancellers[0])
        self._converged: set[tuple[str, bytes]] = set()
        self._adapting_since = 0

    @property
    def cancelling(self) -> bool:
        rule = self._engine.state.cancellers[0].rule
        return rule != "off" and "canceller" not in self._engine.failed()

    def of_ear(self, ear: int) -> list[Response]:
        return [self.responses[c] for c in self._driver.channels_of(ear) if self.responses]

    def heard(self, ear: int | None = None) -> bool:
        """Whether the probe found a path, in that ear or in any."""
        return any(r.heard for r in (self.responses if ear is None else self.of_ear(ear)))

    def probed_db(self, ear: int) -> float:
        """The stable gain with no canceller, as the probe found it."""
        return min(response.stable_gain_db for response in self.of_ear(ear))

    def measured(self, responses: list[Response], converged: bool) -> None:
        """Take a new measurement, with which the canceller in use agrees or not."""
        self.responses, self.learned_db = responses, [inf for _ in self._ears]
        if converged:
            self._converged.add(self._canceller)
        else:
            self._converged.clear()
            self._adapting_since = self._driver.sample
        for ear in self._ears:
            peaks_hz = (max(r.peak_hz, 1) for r in self.of_ear(ear) if r.heard)
            self._driver.change("brake_band_hz", next(peaks_hz, 0), ear)
        self.follow_path()

    def read_path(self) -> PathReading:
        """It waits for the audio thread, and needs no lock."""
        cancellers, rate_hz = self._engine.state.cancellers, self._driver.config.rate_hz

        def learned_db(ear: int) -> float:
            estimates = map(self._driver.estimate, self._driver.channels_of(ear))
            return min(stable_gain_db(Response.of_filter(x, rate_hz).taps) for x in estimates)

        return PathReading(cancellers, [*map(learned_db, self._ears)] if self.cancelling else None)

    def follow_path(self, reading: PathReading | None = None) -> None:
        """Let the floor follow what the canceller learns, as a telephone comes and goes."""
        if not reading or reading.cancellers is not self._engine.state.cancellers:
            reading = self.read_path()
        if reading.learned_db and self.cancelling:
            self.learned_db = reading.learned_db
        for ear in self._ears:
            floor_db = float(min(self._stable_db(ear) - WRONG_MARGIN_DB, HIGHEST_DB))
            if not -1 < floor_db - self.floors_db[ear] < 3:
                self.floors_db[ear] = floor_db
                self._driver.change("brake_gain_db", floor_db, ear)

    def note_convergence(self) -> None:
        """Call it before the canceller is frozen, thawed or replaced."""
        adapted_s = (self._driver.sample - self._adapting_since) / self._driver.config.rate_hz
        if not self.cancelling:
            self._converged.discard(self._canceller)  # one that has failed starts anew
        elif adapted_s > CONVERGENCE_S and not self._engine.state.frozen_ears:
            self._converged.add(self._canceller)
        self._adapting_since = self._driver.sample

    def before_change(self, canceller: Canceller) -> None:
        """If it brings in another canceller, drop to where any is stable."""
        if self.responses and _identity(canceller) != self._canceller:
            self.note_convergence()
            self.follow_path()
            self._cap([self._stable_db(ear) - WRONG_MARGIN_DB for ear in self._ears])

    def after_change(self) -> None:
        """A canceller that has converged before wins the gain back at once; a cold one, slowly."""
        was, self._canceller = self._canceller, _identity(self._engine.state.cancellers[0])
        self.apply()
        if self._canceller != was and self._canceller in self._converged:
            self._driver.change("brake", "judge")

    def apply(self) -> None:
        if self.responses:  # until then, the sound is held
            self._cap([self._cap_db(ear) for ear in self._ears])

    def _cap_db(self, ear: int) -> float | None:
        if self.provisional:
            return self.floors_db[ear] if self.heard() else min(self.floors_db[ear], 0)
        if not self.cancelling or (not self.heard(ear) and self.learned_db[ear] > HIGHEST_DB):
            return self._stable_db(ear) - BARE_MARGIN_DB  # nothing is being subtracted
        stuck = ear in self._engine.state.frozen_ears and self._canceller not in self._converged
        return self._stable_db(ear) - WRONG_MARGIN_DB if stuck or not self.heard(ear) else None

    def _cap(self, caps_db: list[float | None]) -> None:
        for ear, cap_db in enumerate(caps_db):
            cap_db = None if cap_db is None else float(min(cap_db, HIGHEST_DB))
            if cap_db != self.caps_db[ear]:
                self._driver.change("cap_db", cap_db, ear)
                self.caps_db[ear] = cap_db

    def _stable_db(self, ear: int) -> float:
        return min(self.probed_db(ear), self.learned_db[ear])


def peak_gain_db(state: State, ear: int) -> float:
    """The most gain that the whole chain gives, at any frequency."""
    return float(state.gain_db(ear, np.linspace(0, state.config.rate_hz / 2, FREQUENCIES)).max())


def _identity(canceller: Canceller) -> tuple[str, bytes]:
    source = Path(canceller.rule).read_bytes() if names_code(canceller.rule) else b""
    return canceller.model_dump_json(), source
