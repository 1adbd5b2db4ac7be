"""The child process that runs, compiles and checks a user's file, so that its hangs and crashes
reach no one. It takes a job on standard input, and writes result.json into the folder named."""

import json
import math
import os
import re
import sys
import threading
import time
import traceback
from dataclasses import asdict
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, NoReturn

from otoloop.core.kernel import lib
from otoloop.files import file_digest, write_text
from otoloop.plugins import checks
from otoloop.plugins.building import stamp
from otoloop.plugins.c_file import CFile
from otoloop.plugins.loading import load
from otoloop.plugins.python_file import PythonFile
from otoloop.plugins.source import Description, RefusalError, Source, Target

STARTING_S, COMPILING_S, ONE_RUN_S, BLOCKED_S = 20, 120, 2, 10
LIBRARY = str(Path(os.__file__).parent)


class Watchdog(threading.Thread):
    """Goes by processor time, so that a busy machine refuses nothing."""

    def __init__(self, source: Source, folder: Path) -> None:
        super().__init__(daemon=True)
        self._path, self._folder, self._until_s = str(source.path), folder, math.inf
        self._parent = os.getppid()

    def allow(self, seconds: float) -> None:
        self._until_s, self._allowed_s = time.process_time() + seconds, seconds

    def run(self) -> None:
        idle_s, was_s = 0.0, 0.0
        while os.getppid() == self._parent:
            time.sleep(0.1)
            used_s = time.process_time() - time.thread_time()
            idle_s, was_s = (idle_s + 0.1 if used_s - was_s < 1e-4 else 0), used_s
            if time.process_time() > self._until_s:
                self._refuse(f"it hangs: one step took {self._allowed_s} s of processor time.")
            if idle_s > BLOCKED_S and self._line():
                self._refuse(f"it hangs: it has waited for {BLOCKED_S} s.")
        os._exit(1)

    def _line(self) -> int | None:
        stack = traceback.walk_stack(sys._current_frames()[threading.main_thread().ident or 0])
        return next((line for at, line in stack if at.f_code.co_filename == self._path), None)

    def _refuse(self, reason: str) -> None:
        _finish(self._folder, {"reason": reason, "line": self._line()})


def work(source: Source, target: Target | None, folder: Path, dog: Watchdog) -> dict[str, Any]:
    read = _files_read()
    dog.allow(STARTING_S)
    file = CFile(source, folder) if source.is_c else PythonFile(source)
    description = _checked(file.description)
    layout: dict[str, int] = {}
    replay = None
    state = file.start(target) if target and isinstance(file, PythonFile) else {}
    stamps = {} if source.is_c else {path: stamp(path) for path in sorted(read)}
    if target and isinstance(file, PythonFile):
        from otoloop.plugins.compiling import compile_class

        layout = _layout(description, state)
        dog.allow(COMPILING_S)
        dtype = compile_class(file, state, folder)
        if description.kind == "canceller":
            layout["filter_at"] = dtype.fields["filter"][1]  # type: ignore[index]
        replay = partial(file.replay, dtype)
    if target:
        code = load(source, target, description, folder, layout)
        checks.check(code, description, target, partial(dog.allow, ONE_RUN_S), replay)
    return {
        "description": asdict(description),
        "layout": layout,
        "made": {path.name: file_digest(path) for path in folder.iterdir() if path.is_file()},
        "read": stamps,
        "own": [p for p in stamps if not p.startswith(LIBRARY) and "site-packages" not in p],
        "places": source.places,
    }


def _files_read() -> set[str]:
    """Fills with the data and the modules that get opened, on which compiled code may depend."""
    paths: set[str] = set()
    ignored = (str(Path(__file__).parents[1]), "/proc/", "/sys/", "/dev/")

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int) and not arguments[2] & os.O_CREAT:
            path = os.fsdecode(arguments[0])
            if path.endswith(".pyc"):
                path = re.sub(r"__pycache__.(\w+)\..*", r"\1.py", path)
            path = str(Path(path).absolute())
            if not path.startswith(ignored):
                paths.add(path)

    sys.addaudithook(note)
    return paths


def _checked(description: Description) -> Description:
    if len(description.parameters) > lib.OTO_MAX_PARAMETERS:
        raise RefusalError(f"it has over {lib.OTO_MAX_PARAMETERS} parameters.")
    if len(description.meters) > lib.OTO_MAX_METERS:
        raise RefusalError(f"it has over {lib.OTO_MAX_METERS} meters.")
    for name, parameter in description.parameters.items():
        numbers = [parameter[key] for key in ("low", "default", "high")]
        if not all(isinstance(n, Real) and abs(float(n)) < 1e38 for n in numbers) or (
            numbers != sorted(numbers)
        ):
            raise RefusalError(f"{name} needs finite numbers, with low <= default <= high.")
    for name, setting in description.settings.items():
        if type(setting["default"]) not in (bool, int, float, str):
            raise RefusalError(f"the default of {name} must be a number, a string, True or False.")
    return description


def _layout(description: Description, state: dict[str, Any]) -> dict[str, int]:
    if description.kind == "canceller":
        shape = state["filter"].shape
        if len(shape) != 1 or not 0 < shape[0] <= lib.OTO_MAX_FILTER:
            raise RefusalError(f"self.filter must be one row of 1 to {lib.OTO_MAX_FILTER} taps.")
        return {"taps": shape[0]}
    layout = {}
    for name in ("inputs", "outputs", "latency"):
        value = state.get(name)
        if value is None or value.shape or not float(value).is_integer():
            raise RefusalError(f"self.{name} must be a whole number.")
        layout[name] = int(value)
    return layout


def _finish(folder: Path, result: dict[str, Any]) -> NoReturn:
    write_text(folder / "result.json", json.dumps(result, default=float))
    os._exit(0)  # whatever threads the user's file has started


def main() -> None:
    folder, job = Path(sys.argv[1]), json.load(sys.stdin)
    os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_DISABLE_JIT": "0"}
    os.environ["NUMBA_CACHE_DIR"] = str(folder.parent / "numba")
    source, target = Source(**job["source"]), job["target"] and Target(**job["target"])
    dog = Watchdog(source, folder)
    dog.start()
    try:
        _finish(folder, work(source, target, folder, dog))
    except RefusalError as refusal:
        _finish(folder, {"reason": refusal.reason, "line": refusal.line})


if __name__ == "__main__":
    main()
