"""The files that a run is saved as."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otoloop.config import Config
from otoloop.eardrum import Eardrum
from otoloop.errors import OtoloopError
from otoloop.files import PathLike, replacing, to_json, write_text
from otoloop.loopback.closing import Sink
from otoloop.loopback.picture import draw_run
from otoloop.loopback.result import Result
from otoloop.offline.post import RECORDED, check_post, run_post
from otoloop.outputs import Output
from otoloop.pictures import save_figure
from otoloop.settings import to_yaml
from otoloop.sound import create_sound

CSV_ROWS = 4096  # written at a time


def signal_names(config: Config) -> tuple[str, ...]:
    return (*RECORDED, "vented") if Eardrum.vented(config) else RECORDED


def columns(signal: str, config: Config) -> int:
    return config.channels if signal in ("microphone", "cancelled") else config.ears


class Destination:
    """A run's folder and its learned path: two results, of which either may be unwanted."""

    def __init__(
        self,
        out: PathLike | None,
        config: Config,
        picture: bool,
        report: bool,
        save_path: PathLike | None,
        inputs: Sequence[PathLike],
        overwrite: bool,
    ) -> None:
        self._config, self._save_path = config, save_path
        self._folder = None if out is None else Path(out)
        self._files: dict[str, Path] = {}
        if self._folder:
            names = [f"{name}.wav" for name in signal_names(config)]
            names += ["config.yaml", "metrics.csv", "summary.json"] + ["loopback.png"] * picture
            names += check_post(config.post) + ["report.html"] * report
            self._files = {name: self._folder / name for name in names}
        elif report:
            raise OtoloopError("A report needs a folder: give `out`.")
        files = list(self._files.values())
        if save_path and Path(save_path).resolve() in map(Path.resolve, files):
            raise OtoloopError(f"Two results would both be written to {save_path}.")
        self._run = Output("loopback", files, folder=out, inputs=inputs, overwrite=overwrite)
        self._path = Output("learned path", [save_path], inputs=inputs, overwrite=overwrite)

    @contextmanager
    def drafting(self) -> Iterator[None]:
        with self._run, self._path:
            yield

    @contextmanager
    def signals(self, length: int) -> Iterator[Sink]:
        with ExitStack() as stack:
            files = {
                name: stack.enter_context(
                    create_sound(
                        self._draft(f"{name}.wav"),
                        self._config.rate_hz,
                        (length, columns(name, self._config)),
                    )
                )
                for name in (signal_names(self._config) if self._folder else ())
            }
            yield lambda name, start, signal: files[name].write(signal) if name in files else None

    def save(self, result: Result) -> None:
        """Write all but the signals, which were written as the run went."""
        if self._save_path:
            result.engine.save_path(self._path.draft(self._save_path))
        if self._folder:
            write_text(self._draft("config.yaml"), to_yaml(result.config))
            _save_curves(result, self._draft("metrics.csv"))
            write_text(self._draft("summary.json"), to_json(result.describe()) + "\n")
            run_post(self._config.post, self._draft("config.yaml").parent)
        if "loopback.png" in self._files:
            save_figure(draw_run(result), self._draft("loopback.png"))
        if "report.html" in self._files:
            from otoloop.loopback.report import write_report

            write_report(result, self._draft("report.html"))
        result.folder, result.files = self._folder, self._run.files + self._path.files

    def _draft(self, name: str) -> Path:
        return self._run.draft(self._files[name])


def _save_curves(result: Result, path: Path) -> None:
    times_s, ears = result.times_s, result.config.ears
    line = "%.3f,%d" + ",%.2f" * (len(result.frames) - 1) + ",%d\n"
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write(",".join(["time_s", "ear", *result.frames]) + "\n")
        for first in range(0, len(times_s), CSV_ROWS):
            part = slice(first, first + CSV_ROWS)
            columns: tuple[NDArray[Any], ...] = (
                times_s[part, None],
                np.arange(ears),
                *(c[part] for c in result.frames.values()),
            )
            rows = np.stack(np.broadcast_arrays(*columns), axis=-1)
            text = line * (len(rows) * ears) % tuple(rows.ravel().tolist())
            file.write(text.replace("nan", ""))
