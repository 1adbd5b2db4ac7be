"""`otoloop process`: sound files through the aid, with no feedback."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from otoloop.cli import options
from otoloop.cli.output import note, print_json, print_table, progress_bar
from otoloop.cli.score_options import Scoring

app = typer.Typer()


@app.command("process")
@options.grouped
def process_command(
    *,
    sounds: Annotated[
        list[Path], typer.Argument(metavar="FILE_OR_FOLDER...", help="Sounds, at any rate.")
    ],
    out: options.Folder,
    config: options.Config = "default",
    settings: options.Settings = None,
    db_spl: Annotated[
        float | None,
        typer.Option("--db-spl", metavar="DB", help="Set each file's level at the microphone."),
    ] = None,
    scoring: Scoring,
    jobs: options.Jobs = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Make stimuli: run files through the aid, keeping each one's name, rate, length and onset."""
    from otoloop.config import load_config
    from otoloop.settings import parse_assignments
    from otoloop.stimuli import process

    aid = load_config(config, parse_assignments(settings))
    if aid.fitting:
        from otoloop.stages.compressor.headroom import undercut_notes

        for text in undercut_notes(aid):
            note(text)
    with progress_bar("process") as progress:
        made = process(
            sounds,
            aid,
            out=out,
            db_spl=db_spl,
            scores=scoring.names,
            audiogram=scoring.thresholds(),
            jobs=jobs,
            overwrite=overwrite,
            progress=progress,
        )
    if as_json:
        print_json({"files": [asdict(stimulus) for stimulus in made]})
        return
    rows = [
        [x.file, f"{x.seconds:.2f}", _level(x.input_db_spl), _level(x.output_db_spl)]
        + ["-" if value is None else f"{value:.3f}" for value in x.scores.values()]
        for x in made
    ]
    header = ["Wrote", "Length (s)", "In (dB SPL)", "Out (dB SPL)", *map(str.upper, scoring.names)]
    print_table(header, rows)
    noted: dict[str, list[Path]] = {}
    for stimulus in made:
        for text in stimulus.notes:
            noted.setdefault(text, []).append(stimulus.sound)
    for text, files in noted.items():
        print(f"{files[0]}{f' and {len(files) - 1} more' * (len(files) > 1)}: {text}")


def _level(db_spl: float | None) -> str:
    return "silent" if db_spl is None else f"{db_spl:.1f}"
