"""Swaps in a user's stage or canceller when its file is saved."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from otoloop.errors import OtoloopError
from otoloop.live.code import WorkingCopies, check_code
from otoloop.live.driver import Driver
from otoloop.live.supervisor import Supervisor


class Reloader:
    """`look` compiles, so it belongs on a thread of its own."""

    def __init__(self, copies: WorkingCopies, driver: Driver, supervisor: Supervisor) -> None:
        self._copies, self._driver, self._supervisor = copies, driver, supervisor
        self.refusals: dict[str, str] = {}  # why each file's last save is not playing
        self._seen: dict[str, bytes] = {}
        self._tried: dict[str, bytes] = {}

    def look(self) -> list[str]:
        """Returns what has happened. A file counts as saved once two looks find it the same."""
        notes = []
        for name, original in list(self._copies.originals.items()):
            with suppress(FileNotFoundError, PermissionError):  # an editor is replacing it
                source, seen = original.read_bytes(), self._seen.get(name)
                self._seen[name] = source
                if source == seen and source != self._tried.setdefault(name, self._playing(name)):
                    self._tried[name] = source
                    notes.append(self._reload(name, original, source))
        return notes

    def _reload(self, name: str, original: Path, source: bytes) -> str:
        self.refusals.pop(name, None)
        with TemporaryDirectory(prefix="otoloop-") as folder:
            candidate = Path(folder, original.name)
            candidate.write_bytes(source)
            try:
                self._check(name, candidate)
                self._swap(name, source)
            except OtoloopError as error:
                self.refusals[name] = f"Kept the earlier {original.name}. {error}"
                return self.refusals[name]
        return f"Loaded the new {original.name}."

    def _check(self, name: str, candidate: Path) -> None:
        state = self._driver.engine.state
        in_use = state.config.model_copy(update={"canceller": self._supervisor.chosen})
        for config in (in_use, *(program.config for program in state.programs.values())):
            check_code(config, {self._copies.path(name): str(candidate)})

    def _swap(self, name: str, source: bytes) -> None:
        supervisor, copy, was = self._supervisor, self._copies.path(name), self._playing(name)
        with supervisor.lock:
            self._driver.wait_for_changes()  # those were planned with the earlier version
            self._copies.write(name, source)
            state = self._driver.engine.state
            try:
                if state.cancellers[0].rule == copy:
                    supervisor.change("canceller", state.cancellers[0])
                elif any(step.stage == copy for step in state.config.stages):
                    supervisor.change("stages", state.config.stages)
            except OtoloopError:
                self._copies.write(name, was)
                raise

    def _playing(self, name: str) -> bytes:
        return self._copies.sources[self._copies.digests[name]]
