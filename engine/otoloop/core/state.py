"""All that has been asked of a running engine."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from otoloop.config import Config
from otoloop.config.canceller import Canceller
from otoloop.core.chain import Chain
from otoloop.core.delays import Delays


@dataclass(frozen=True)
class Program:
    """With the changes made while it was in use."""

    config: Config
    gains_db: tuple[float, ...]  # each ear's flat gain

    @classmethod
    def of(cls, config: Config) -> Program:
        return cls(config, (config.forward.gain_db,) * config.ears)


@dataclass(frozen=True)
class State:
    program: str
    programs: Mapping[str, Program]
    chain: Chain
    cancellers: tuple[Canceller, ...]  # each ear's, which need not be the configuration's
    delays: Delays
    muted_ears: frozenset[int] = frozenset()
    frozen_ears: frozenset[int] = frozenset()

    @property
    def muted(self) -> bool:
        """In every ear."""
        return len(self.muted_ears) == self.config.ears

    @property
    def frozen(self) -> bool:
        return len(self.frozen_ears) == self.config.ears

    @property
    def config(self) -> Config:
        return self.programs[self.program].config

    @property
    def configs(self) -> list[Config]:
        """Every program's."""
        return [program.config for program in self.programs.values()]

    @property
    def gains_db(self) -> tuple[float, ...]:
        return self.programs[self.program].gains_db

    def gain_db(self, ear: int, frequencies_hz: ArrayLike) -> NDArray[np.float64]:
        """The most that the flat gain and the stages give together, at each frequency."""
        gain_db = np.full(np.shape(frequencies_hz), self.gains_db[ear], float)
        for slot in self.chain.slots:
            gain_db += slot.stage.response_db(slot.setup, ear, frequencies_hz)
        return gain_db

    def with_program(self, **fields: Any) -> State:
        """A copy in which the program in use has these fields."""
        program = replace(self.programs[self.program], **fields)
        return replace(self, programs={**self.programs, self.program: program})
