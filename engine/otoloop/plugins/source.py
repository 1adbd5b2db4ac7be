"""What this process and the child tell each other about a user's file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

MAX_STATE_BYTES = 16 << 20


class RefusalError(Exception):
    """Why a file may not run, as the rest of a sentence that begins with its name."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        self.reason, self.line = reason, line


@dataclass(frozen=True)
class Source:
    """A file as it was when read. Copies in other folders are equal."""

    name: str
    text: str
    folder: str = field(compare=False)
    revision: int = 0  # counts the changes to whatever it imports or reads

    @property
    def path(self) -> Path:
        return Path(self.folder, self.name)

    @property
    def places(self) -> list[str]:
        """The folders in which it may look for other files."""
        return [str(Path.cwd()), *([self.folder] if "__file__" in self.text else [])]

    @property
    def is_c(self) -> bool:
        return self.name.lower().endswith(".c")


@dataclass(frozen=True)
class Target:
    """All that a file is compiled for. Parameters are not part of it."""

    rate_hz: int
    ears: int = 1
    inputs: int = 1
    taps: int = 0
    settings: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True)
class Description:
    """Parameters and settings map a name to its default, low, high, unit and help."""

    kind: str
    parameters: dict[str, dict[str, Any]]
    settings: dict[str, dict[str, Any]]
    meters: list[str]
