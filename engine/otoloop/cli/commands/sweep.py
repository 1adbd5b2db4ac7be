"""`otoloop sweep`: a study of many loopback runs."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from otoloop.cli import options
from otoloop.cli.output import note, print_json, print_table, progress_bar
from otoloop.errors import OtoloopError

app = typer.Typer()

PLAIN_PROGRESS_S = 10


@app.command("sweep")
def sweep_command(
    study: Annotated[Path, typer.Argument(metavar="STUDY.yaml", help="What to compare, on what.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For the results; STUDY-results by default.")
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Look for sounds, paths and listeners here first."),
    ] = None,
    settings: options.Settings = None,
    jobs: options.Jobs = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's cluster.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Run loopback over a grid of aids, sounds and paths. Run it again to go on after a stop."""
    from otoloop.settings import parse_assignments
    from otoloop.study import sweep

    with _progress() as progress:
        results = sweep(
            study,
            out or Path(f"{study.stem}-results"),
            overrides=parse_assignments(settings),
            data=data,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
            overwrite=overwrite,
        )
    failures = [f"{run.job}: {run.outcome.error}" for run in results.failures]
    if as_json:
        counts = {"runs": len(results.runs), "reused": results.reused, "failures": failures}
        print_json(
            counts | {"means": results.means, "notes": results.notes, "files": results.files}
        )
    else:
        for group in results.study.paths:
            for header, rows in results.tables(group):
                print_table([group, *header[1:]], rows)
                print()
        print(*results.notes, "Means, with 95% confidence intervals.", sep="\n")
        print(f"{len(results.runs)} runs, of which {results.reused} were done before.")
        print(f"In {results.files[0].parent}:", ", ".join(file.name for file in results.files))
    if failures:
        raise OtoloopError(
            f"{len(failures)} of {len(results.runs)} runs failed; results.csv lists them."
            f" The first was {failures[0]}"
        )


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and elsewhere a line now and then."""
    told_at = time.monotonic()

    def tell(done: int, total: int) -> None:
        nonlocal told_at
        bar(done / total)
        if not sys.stderr.isatty() and time.monotonic() - told_at > PLAIN_PROGRESS_S:
            note(f"{done} of {total} runs done")
            told_at = time.monotonic()

    try:
        with progress_bar("sweep") as bar:
            yield tell
    except KeyboardInterrupt:
        note("Stopped. The finished runs are kept: the same command goes on from here.")
        raise
