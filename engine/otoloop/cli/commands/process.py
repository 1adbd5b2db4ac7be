"""Commands that apply post-processors to a sound file."""

from pathlib import Path
from typing import Annotated, Any

import typer

from otoloop.cli.options import Json, Settings
from otoloop.cli.output import print_json, progress_bar

app = typer.Typer()

Sound = Annotated[Path, typer.Argument(metavar="SOUND", help="A sound file of any length.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")]
Picture = Annotated[Path | None, typer.Option(metavar="FILE.png", help="Draw the result.")]
Seed = Annotated[int | None, typer.Option(metavar="N", help="Seed of every random choice.")]


@app.command()
def separate(
    sound: Sound,
    out: Out,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="complex-nmf, nmf, euclidean-nmf, vem or em.")
    ] = "complex-nmf",
    model: Annotated[
        Path | None, typer.Option(metavar="MODEL.npz", help="From `otoloop learn nmf`.")
    ] = None,
    sources: Annotated[int | None, typer.Option(metavar="N", help="How many to find.")] = None,
    guide: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A rough version of a source; repeat for each."),
    ] = None,
    settings: Settings = None,
    seed: Seed = None,
    picture: Picture = None,
    as_json: Json = False,
) -> None:
    """Split a mixture into source1.wav, source2.wav and so on."""
    options = _options(settings, model=model, sources=sources, seed=seed)
    _apply(method, sound, out, options, picture, as_json, guide)


def _options(assignments: list[str] | None, **flags: Any) -> dict[str, Any]:
    from otoloop.settings import merged, parse_assignments

    given = {key: value for key, value in flags.items() if value is not None}
    return merged(given, parse_assignments(assignments))


def _apply(
    method: str,
    sound: Path,
    out: Path,
    options: dict[str, Any],
    picture: Path | None,
    as_json: bool,
    guides: list[Path] | None = None,
) -> None:
    from otoloop.offline.runner import run_file

    with progress_bar(method) as progress:
        result = run_file(
            method, sound, out, options, guides=guides or (), picture=picture, progress=progress
        )
    if as_json:
        print_json({"method": method, "files": result.files, "picture": picture, **result.report})
        return
    _print_figures(result.report)
    for path in filter(None, [*result.files.values(), picture]):
        print(f"Wrote {path}")


def _print_figures(report: dict[str, Any]) -> None:
    for key, value in report.items():
        if isinstance(value, str | int | float):
            print(f"{key}: {value:.4g}" if isinstance(value, float) else f"{key}: {value}")
