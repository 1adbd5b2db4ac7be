"""The options of commands that score a sound for a listener."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from otoloop.errors import OtoloopError


@dataclass(frozen=True)
class Scoring:
    scores: Annotated[
        str | None,
        typer.Option(metavar="NAME,...", help="Any of haspi, hasqi, stoi and estoi; or all."),
    ] = None
    audiogram: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Score for these ears; with all scores by default."),
    ] = None
    listener: Annotated[
        str | None, typer.Option(metavar="ID", help="Which one, if the audiogram holds several.")
    ] = None
    no_response: Annotated[
        str | None,
        typer.Option(metavar="DB_HL|skip", help="The threshold where there was no response."),
    ] = None

    @property
    def names(self) -> tuple[str, ...]:
        from otoloop.metrics.scores import named

        return named(self.scores or ("all" if self.audiogram else ()))

    def thresholds(self) -> dict[str, dict[float, float]] | None:
        if not self.audiogram:
            if self.listener or self.no_response:
                raise OtoloopError("--listener and --no-response need --audiogram.")
            return None
        from otoloop.fitting.audiogram import Audiogram
        from otoloop.fitting.sources import read_source

        read = read_source(self.audiogram, self.listener, table=False, no_response=self.no_response)
        assert isinstance(read, Audiogram)
        return read.thresholds()
