"""`otoloop loopback`: the engine in a closed loop, with recorded paths and any sound."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from otoloop.cli import options
from otoloop.cli.output import note, print_json, print_table, progress_bar
from otoloop.cli.score_options import Scoring
from otoloop.errors import OtoloopError

if TYPE_CHECKING:
    from otoloop.loopback import Result

app = typer.Typer()

PATH_HELP = (
    "A feedback path: a sound, NPY, MAT or text file, or 'free' or 'phone' for a modelled one."
    " Repeat with FILE@10 to switch at 10 s, or FILE@10..12 to glide. FILE#NAME,2,48kHz chooses a"
    " variable, a column and a rate. FRONT,REAR names an ear's microphones, and LEFT+RIGHT the"
    " ears."
)
CHANGE_HELP = "Change the running engine: gain_db=30@5, program=NAME@5, STAGE.PARAMETER=2@5."
LEVEL_HELP = (
    "The sound's RMS level in dBFS, or 'keep'. With 'auto' it is lowered if the gain would drive it"
    " into the limiter."
)


def _option(metavar: str, help_text: str, *names: str) -> object:
    return typer.Option(*names, metavar=metavar, help=help_text)


@app.command("loopback")
@options.grouped
def loopback_command(
    *,
    sound: Annotated[
        str, typer.Argument(metavar="SOUND", help="A file, or 'speech', 'noise' or 'restaurant'.")
    ],
    paths: Annotated[list[str], _option("FILE[@TIME]", PATH_HELP, "--path")],
    out: options.Folder,
    config: options.Config = "default",
    settings: options.Settings = None,
    over_db: Annotated[
        float | None, _option("DB", "Set the gain this far above the first path's stable gain.")
    ] = None,
    find_gain: Annotated[
        bool, typer.Option("--find-gain", help="Find the highest gain that still sounds right.")
    ] = False,
    level: Annotated[str, _option("DBFS", LEVEL_HELP)] = "auto",
    seconds: Annotated[
        float | None, _option("S", "Cut or repeat the sound to this length.")
    ] = None,
    changes: Annotated[
        list[str] | None,
        _option("NAME=VALUE@S", CHANGE_HELP, "--change"),
    ] = None,
    round_trip: Annotated[
        int | None, _option("SAMPLES", "From the output to the path. 2 ms by default.")
    ] = None,
    round_trip_error: Annotated[
        int, _option("SAMPLES", "Tell the engine a round trip that is off by this much.")
    ] = 0,
    saturation: options.Saturation,
    noise_db: Annotated[
        float | None, _option("DB", "Add microphone noise, at this level relative to the sound.")
    ] = None,
    seed: Annotated[int, _option("N", "Seed of the noise.")] = 0,
    hasqi: Annotated[
        bool | None,
        typer.Option(help="Score quality against no feedback. By default, if installed."),
    ] = None,
    scoring: Scoring,
    excerpt_s: Annotated[
        tuple[float, float] | None, _option("FROM TO", "What is scored, and played in the report.")
    ] = None,
    picture: Annotated[bool, typer.Option(help="Draw loopback.png.")] = True,
    report: Annotated[bool, typer.Option("--report", help="Write report.html too.")] = False,
    save_path: Annotated[
        Path | None, _option("FILE.wav", "Save the path that the canceller has learned.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Run the aid on a sound while feedback paths close the loop, and measure it."""
    from otoloop import loopback
    from otoloop.metrics.scores import installed
    from otoloop.settings import parse_assignments

    if find_gain and over_db is not None:
        raise OtoloopError("--find-gain and --over-db both set the gain. Keep one.")
    with progress_bar("loopback") as progress:
        result = loopback.run(
            sound,
            paths,
            config,
            overrides=parse_assignments(settings),
            changes=changes or (),
            out=out,
            picture=picture,
            report=report,
            save_path=save_path,
            overwrite=overwrite,
            progress=progress,
            seconds=seconds,
            level=level,
            over_db=over_db,
            round_trip=round_trip,
            round_trip_error=round_trip_error,
            **asdict(saturation),
            noise_db=noise_db,
            seed=seed,
            hasqi="hasqi" in installed() and not scoring.names if hasqi is None else hasqi,
            scores=scoring.names,
            audiogram=scoring.thresholds(),
            find_gain=find_gain,
            excerpt_s=excerpt_s,
        )
    if result.config.fitting:
        from otoloop.stages.compressor.headroom import undercut_notes

        for text in undercut_notes(result.config):
            note(text)
    if as_json:
        print_json(result.describe() | {"files": result.files})
    else:
        _print(result, save_path)
    if result.failed:
        raise OtoloopError(" ".join(result.engine_notes) + " The figures are not the whole aid's.")


def _print(result: Result, save_path: Path | None) -> None:
    out, figures = result.folder, result.summary
    print(result.headline, *result.notes, "", sep="\n")
    print_table(*result.table())
    names = [file.name for file in result.files if file.parent == out]
    print(f"\nIn {out}: {', '.join(names)}")
    if save_path:
        print(f"The learned path is in {save_path}")
    if figures["howl_ms"] or figures["start_howl_ms"]:
        print("receiver.wav holds a howl. Turn the volume down before you play it.")
