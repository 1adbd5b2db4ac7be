"""What a post-processor is. The runner does the reading, cutting, resampling and writing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from otoloop.errors import OtoloopError
from otoloop.settings import Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from otoloop.offline.signals import Signal
    from otoloop.sound import Samples

Progress = Callable[[float], None]


def no_progress(fraction: float) -> None:
    """For callers that show none."""


class Options(Settings):
    """Base of a method's settings. Fields of type Path are files that it reads."""

    seed: int = Field(0, ge=0, description="Seed of every random choice.")

    def files(self) -> list[Path]:
        return [value for _, value in self if isinstance(value, Path)]


@dataclass(frozen=True)
class Plan:
    """How a method wants a recording served."""

    rate_hz: int | None = None  # the rate it works at, if not the recording's own
    piece_s: float = 30.0  # the longest piece, overlap included
    overlap_s: float = 1.0  # shared by neighbours, and cross-faded; at most a third of a piece
    # The band that `rate_hz` cannot hold is shared among the outputs, given to the last, or lost.
    high_band: Literal["shared", "last", "dropped"] = "shared"
    independent: bool = False  # pieces need nothing of each other, so threads may share them


@dataclass(frozen=True)
class Piece:
    """A stretch of the recording at the plan's rate. Pieces are of equal length."""

    samples: Samples  # [frame, channel]
    rate_hz: int
    guides: Sequence[Samples] = ()  # each [frame, its own channels], aligned with `samples`
    start: int = 0  # frames from the start of the recording
    overlap: int = 0  # leading frames that also ended the previous piece
    progress: Progress = no_progress  # takes the fraction of this piece that is done


class PostProcessor[OptionsT: Options](ABC):
    """One object serves one recording, so it may carry state from piece to piece."""

    options_type: ClassVar[type[Options]] = Options
    takes_guides: ClassVar[bool] = False

    def __init__(self, options: OptionsT, guide_count: int = 0) -> None:
        """Refuse here whatever can be refused before the recording is seen."""
        if guide_count and not self.takes_guides:
            raise OtoloopError("This method takes no guides.")
        self.options = options
        self.guide_count = guide_count

    @abstractmethod
    def names(self) -> list[str]:
        """The signals that `process` returns. A chain goes on with the first.

        `plan` may drop those that the recording does not hold.
        """

    def plan(self, recording: Signal) -> Plan:
        """Called once, first: the place to refuse a recording or to survey all of it."""
        return Plan()

    @abstractmethod
    def process(self, piece: Piece) -> Sequence[Samples]:
        """Return one array [frame, channel] for each name, as long as the piece."""

    def report(self) -> dict[str, Any]:
        """Figures about the finished run, for people and for `--json`."""
        return {}

    def draw(self) -> Figure | None:
        """A picture of the finished run, or None for spectrograms of its signals."""
        return None
