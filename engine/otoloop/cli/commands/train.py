"""`otoloop train`: weights for the speech-in-noise stage, or for `denoise`."""

import time
from collections import deque
from collections.abc import Callable
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

import typer

from otoloop.cli.options import Json, Overwrite
from otoloop.cli.output import note, print_json, print_table
from otoloop.errors import OtoloopError

if TYPE_CHECKING:
    from numpy.random import Generator

    from otoloop.acoustics.head import Head
    from otoloop.sound import Samples

app = typer.Typer()
REPORT_S, RECENT_STEPS = 60, 200


class Network(StrEnum):
    STAGE = "speech-in-noise"
    DENOISE = "denoise"


@app.command()
def train(
    speech: Annotated[list[Path], typer.Option(metavar="DIR", help="Clean speech; repeatable.")],
    noise: Annotated[list[Path], typer.Option(metavar="DIR", help="Noise; repeatable.")],
    out: Annotated[Path, typer.Option(metavar="FILE.npz", help="Gets the weights.")],
    network: Annotated[Network, typer.Option(help="Which one to train.")] = Network.STAGE,
    music: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="What `denoise` keeps; repeatable.")
    ] = None,
    responses: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="A head with two microphones an ear, as SOFA or NPZ; repeatable. Default:"
            " modelled heads.",
        ),
    ] = None,
    minutes: Annotated[float, typer.Option(min=0.01, max=1e5, help="How long to train.")] = 100,
    tune: Annotated[bool, typer.Option("--tune", help="Start from the shipped weights.")] = False,
    device: Annotated[str, typer.Option(help="PyTorch's name for it: cpu, cuda, ...")] = "cpu",
    streams: Annotated[int, typer.Option(min=1, max=1024, help="Scenes in a batch.")] = 8,
    fast: Annotated[
        bool, typer.Option("--fast", help="Use bfloat16 and torch.compile, which needs a compiler.")
    ] = False,
    credit: Annotated[str, typer.Option(help="Words on the data, kept in the file.")] = "",
    seed: Annotated[int, typer.Option(min=0, max=2**32, help="Seed of the scenes.")] = 0,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Train a network against noise on your own speech, noise and heads."""
    if not find_spec("torch"):
        raise OtoloopError("Training needs PyTorch: pip install torch")
    if out.suffix.lower() != ".npz":
        raise OtoloopError(f"--out takes a file whose name ends in .npz, not {out}.")
    if responses if network is Network.DENOISE else music:
        raise OtoloopError("--responses is for speech-in-noise alone, and --music for denoise.")
    from otoloop.beamformer.corpus import read_corpus
    from otoloop.offline.training import sound_files
    from otoloop.outputs import Output

    def read(folders: list[Path]) -> list[Samples]:
        return read_corpus([file for folder in folders for file in sound_files(folder)])

    output = Output("weights", [out], inputs=responses or (), overwrite=overwrite)
    heads, log = _heads(responses or []), _Log()
    voices, noises = read(speech), read(noise)
    with output:
        if network is Network.DENOISE:
            from otoloop.offline.denoiser import training as denoiser
            from otoloop.offline.denoiser.examples import Examples

            examples = Examples(voices, noises, read(music) if music else [], seed)
            learner = denoiser.Trainer(examples, streams, device, fast)
            denoiser.run(learner, 60 * minutes, tune, log.add, output.draft(out), credit)
        else:
            from otoloop.beamformer import training
            from otoloop.beamformer.scenes import Scenes
            from otoloop.beamformer.trainer import Trainer

            trainer = Trainer(Scenes(voices, noises, heads, seed), streams, device, fast)
            training.run(trainer, 60 * minutes, tune, log.add, output.draft(out), credit)
    if as_json:
        print_json({"weights": out, "steps": log.steps, "estoi": log.means()})
        return
    print_table(["Layout", "ESTOI in training"], [[k, f"{v:.3f}"] for k, v in log.means().items()])
    print(f"Wrote {out} after {log.steps} steps. Name it as {network}'s `weights`.")


def _heads(files: list[Path]) -> Callable[[Generator], Head]:
    from otoloop.acoustics.head import RATE_HZ, Head, modelled_head
    from otoloop.acoustics.responses import load_responses

    heads = []
    for file in files:
        responses = load_responses(file)
        if responses.microphones not in (4, 6) or not responses.is_ring:
            raise OtoloopError(
                f"{file} has {responses.microphones} microphones, from"
                f" {responses.azimuths_deg[0]:g}° to {responses.azimuths_deg[-1]:g}°. Training"
                " needs two or three an ear, from all around."
            )
        head = Head.of(responses.at_rate(RATE_HZ))
        outer = [0, 1, 2, 3] if responses.microphones == 4 else [0, 2, 3, 5]
        heads.append(Head(head.directions, head.responses[:, outer]))
    return (lambda rng: heads[rng.integers(len(heads))]) if heads else modelled_head


class _Log:
    def __init__(self) -> None:
        self.steps, self.told_s = 0, time.monotonic()
        self.recent: dict[str, deque[float]] = {}

    def add(self, layout: str, figures: dict[str, float]) -> None:
        self.steps += 1
        self.recent.setdefault(layout, deque(maxlen=RECENT_STEPS)).append(figures["estoi"])
        if time.monotonic() > self.told_s + REPORT_S:
            self.told_s = time.monotonic()
            means = ", ".join(f"{name} {mean:.3f}" for name, mean in self.means().items())
            note(f"Step {self.steps}, ESTOI: {means}")

    def means(self) -> dict[str, float]:
        return {layout: fmean(values) for layout, values in self.recent.items()}
