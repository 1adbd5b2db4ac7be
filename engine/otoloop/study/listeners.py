"""A study's listeners, and the aid that each is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from otoloop.errors import OtoloopError
from otoloop.fitting.audiogram import Audiogram
from otoloop.fitting.sources import SourceFile
from otoloop.study.settings import Listeners

AVERAGED_HZ = (500, 1000, 2000, 4000)


@dataclass(frozen=True)
class Listener:
    label: str
    audiogram: Audiogram = field(compare=False)

    @property
    def averages_db_hl(self) -> dict[str, float]:
        """Each ear's pure-tone average."""
        return {side: float(x.at(AVERAGED_HZ).mean()) for side, x in self.audiogram.ears.items()}


@dataclass(frozen=True)
class Panel:
    file: Path | None = None
    listeners: Sequence[Listener] = ()
    left_out: Sequence[str] = ()  # who, and why


def read_panel(wanted: Listeners | None, folders: Sequence[Path]) -> Panel:
    if not wanted:
        return Panel()
    files = [(folder / Path(wanted.file).expanduser()).absolute() for folder in folders]
    file = next(filter(Path.is_file, files), files[-1])
    source = SourceFile(file, wanted.columns)
    listeners, faults = [], []
    for person in dict(map(source.person, wanted.only)).items() if wanted.only else source.people():
        label = person[0] or file.stem
        try:
            audiogram = source.read(person, wanted.ear, False, wanted.no_response)
        except OtoloopError as error:
            faults.append(f"Listener {label}: {error}")
        else:
            assert isinstance(audiogram, Audiogram)
            listeners.append(Listener(label, audiogram))
    if faults and not (wanted.skip_faulty and listeners):
        raise OtoloopError(
            f"{faults[0]} ({len(faults)} of {len(faults) + len(listeners)} listeners cannot be"
            " fitted. In a study, those options are keys of `listeners`, and `skip_faulty: true`"
            " leaves such listeners out.)"
        )
    return Panel(file, listeners, faults)
