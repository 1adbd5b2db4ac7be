"""Commands that learn models for the post-processors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from otoloop.cli.options import Json, Overwrite, Picture, Settings, grouped
from otoloop.cli.output import print_json, progress_bar

app = typer.Typer()
learn = typer.Typer(no_args_is_help=True, help="Learn a model from example sounds.")
app.add_typer(learn, name="learn")


@dataclass(frozen=True)
class Learning:
    out: Annotated[Path, typer.Option(metavar="MODEL.npz", help="The model's file.")]
    rate: Annotated[
        int | None,
        typer.Option(metavar="HZ", min=1000, max=48_000, help="The model's sample rate."),
    ] = None
    settings: Settings = None
    seed: Annotated[int, typer.Option(metavar="N", help="Seed of every random choice.")] = 0
    picture: Picture = None
    overwrite: Overwrite = False
    as_json: Json = False


@learn.command()
@grouped
def nmf(
    sources: Annotated[list[Path], typer.Argument(help="A file or a folder for each source.")],
    how: Learning,
) -> None:
    """Spectra of each source, for `otoloop separate`. With one, the rest is taken for noise."""
    _learn("nmf", sources, how)


@learn.command()
@grouped
def dictionary(
    sounds: Annotated[list[Path], typer.Argument(help="Files or folders of clean sound.")],
    how: Learning,
) -> None:
    """Short waveforms, for `otoloop code` and the dictionary method of denoising."""
    _learn("dictionary", sounds, how)


def _learn(kind: str, sounds: list[Path], how: Learning) -> None:
    from otoloop import offline
    from otoloop.errors import OtoloopError
    from otoloop.outputs import Output
    from otoloop.settings import parse_assignments

    out, picture = how.out, how.picture
    if out.suffix.lower() != ".npz" or out.is_dir():
        raise OtoloopError(f"--out takes a file whose name ends in .npz, not {out}.")
    settings = {"seed": how.seed} | parse_assignments(how.settings)
    with Output(f"{kind} model", [out, picture], inputs=sounds, overwrite=how.overwrite) as output:
        with progress_bar(f"learn {kind}") as progress:
            model = getattr(offline, f"learn_{kind}")(sounds, how.rate, progress, **settings)
        model.save(output.draft(out))
        if picture:
            from otoloop.offline.drawing import draw_model
            from otoloop.pictures import save_figure

            save_figure(draw_model(model), output.draft(picture))
    if how.as_json:
        print_json(
            {"model": out, "rate_hz": model.rate_hz, "settings": model.settings, "picture": picture}
        )
        return
    for path in filter(None, [out, picture]):
        print(f"Wrote {path}")
