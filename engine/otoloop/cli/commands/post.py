"""Commands that apply post-processors to a sound file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from otoloop.cli.options import Folder, Json, Overwrite, Picture, Settings, grouped
from otoloop.cli.output import print_json, progress_bar

app = typer.Typer()

Sound = Annotated[Path, typer.Argument(metavar="SOUND", help="A sound file of any length.")]
Dictionary = Annotated[
    Path | None,
    typer.Option(metavar="MODEL.npz", help="From `otoloop learn dictionary`; else cosines."),
]
Seed = Annotated[int | None, typer.Option(metavar="N", help="Seed of every random choice.")]


@dataclass(frozen=True)
class Writing:
    out: Folder
    picture: Picture = None
    overwrite: Overwrite = False
    as_json: Json = False


@app.command()
@grouped
def separate(
    sound: Sound,
    writing: Writing,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="complex-nmf (the default with a model), nmf, euclidean-nmf, vem (without) or em.",
        ),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="MODEL.npz", help="From `otoloop learn nmf`.")
    ] = None,
    sources: Annotated[
        int | None, typer.Option(metavar="N", help="How many to find; vem and em can count them.")
    ] = None,
    guide: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A rough version of a source; repeat for each."),
    ] = None,
    settings: Settings = None,
    seed: Seed = None,
) -> None:
    """Split a mixture into source1.wav, source2.wav and so on."""
    options = _options(settings, model=model, sources=sources, seed=seed)
    method = method or ("complex-nmf" if "model" in options else "vem")
    _apply(method, sound, options, writing, guide)


@app.command()
@grouped
def code(
    sound: Sound,
    writing: Writing,
    model: Dictionary = None,
    coder: Annotated[
        str | None, typer.Option(metavar="NAME", help="omp (the default), ormp, mp, lasso or vq.")
    ] = None,
    atoms: Annotated[int | None, typer.Option(metavar="N", help="The most a frame.")] = None,
    snr_db: Annotated[
        float | None, typer.Option(metavar="DB", help="Stop each frame at this error.")
    ] = None,
    settings: Settings = None,
) -> None:
    """Rebuild a sound from a few atoms a frame: coded.wav and residual.wav."""
    options = _options(settings, model=model, coder=coder, atoms=atoms, snr_db=snr_db)
    _apply("code", sound, options, writing)


@app.command()
@grouped
def denoise(
    sound: Sound,
    writing: Writing,
    model: Annotated[
        Path | None,
        typer.Option(metavar="MODEL.npz", help="Use this dictionary, and not the network."),
    ] = None,
    settings: Settings = None,
) -> None:
    """Remove the noise behind speech: denoised.wav and noise.wav."""
    _apply("denoise", sound, _options(settings, model=model), writing)


@app.command()
@grouped
def post(
    sound: Sound,
    writing: Writing,
    steps: Annotated[
        list[str],
        typer.Option(
            "--step",
            metavar="STEP",
            help="A method's name, or 'method: NAME, KEY: VALUE, ...'; repeat to chain.",
        ),
    ],
) -> None:
    """Apply any post-processor, or a chain of them. `otoloop methods` lists them."""
    from otoloop.offline.chain import run_chain
    from otoloop.settings import parse_yaml

    entries = [
        parse_yaml(f"{{{step.strip().removeprefix('{').removesuffix('}')}}}", f"--step {step}")
        if ":" in step
        else step
        for step in steps
    ]
    out, picture = writing.out, writing.picture
    with progress_bar("post") as progress:
        results = run_chain(
            entries, sound, out, progress, picture=picture, overwrite=writing.overwrite
        )
    files = [path for result in results for path in result.files.values()]
    if writing.as_json:
        print_json({"steps": [{"files": x.files, **x.report} for x in results], "picture": picture})
        return
    for path in filter(None, [*files, picture]):
        print(f"Wrote {path}")


@app.command()
def methods(
    name: Annotated[str | None, typer.Argument(help="Show this method's settings.")] = None,
    as_json: Json = False,
) -> None:
    """List the post-processors, or one's settings."""
    from otoloop.offline import registry
    from otoloop.settings import describe

    if name is None:
        names = list(registry.methods())
        print_json({"methods": names}) if as_json else print("\n".join(names))
        return
    kind = registry.find(name).options_type
    defaults = {key: x.default for key, x in kind.model_fields.items() if not x.is_required()}
    rows = {
        key: {"default": defaults.get(key), "takes": takes, "help": text}
        for key, (takes, text) in describe(kind).items()
    }
    if as_json:
        print_json({"method": name, "settings": rows})
        return
    for key, row in rows.items():
        default = "" if row["default"] is None else f" = {row['default']}"
        print(
            f"{key}{default}\n    {row['help']}"
            + (f" Takes: {row['takes']}." if row["takes"] else "")
        )


def _options(assignments: list[str] | None, **flags: Any) -> dict[str, Any]:
    from otoloop.settings import merged, parse_assignments

    given = {key: value for key, value in flags.items() if value is not None}
    return merged(given, parse_assignments(assignments))


def _apply(
    method: str,
    sound: Path,
    options: dict[str, Any],
    writing: Writing,
    guides: list[Path] | None = None,
) -> None:
    from otoloop.offline.runner import run_file

    out, picture = writing.out, writing.picture
    with progress_bar(method) as progress:
        result = run_file(
            method,
            sound,
            out,
            options,
            guides=guides or (),
            picture=picture,
            progress=progress,
            overwrite=writing.overwrite,
        )
    if writing.as_json:
        print_json({"method": method, "files": result.files, "picture": picture, **result.report})
        return
    _print_figures(result.report)
    for path in filter(None, [*result.files.values(), picture]):
        print(f"Wrote {path}")


def _print_figures(report: dict[str, Any]) -> None:
    for key, value in report.items():
        if isinstance(value, str | int | float):
            print(f"{key}: {value:.4g}" if isinstance(value, float) else f"{key}: {value}")
