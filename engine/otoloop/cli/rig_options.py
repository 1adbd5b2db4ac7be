"""Options that choose the hardware. Each overrides the rig profile."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from otoloop.live import rig as profiles

Rig = Annotated[str | None, typer.Option(metavar="PROFILE", help="A rig profile's name or file.")]


@dataclass(frozen=True)
class Hardware:
    device: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="As `otoloop devices` lists it, or `simulated` for none."
        ),
    ] = None
    output_device: Annotated[
        str | None, typer.Option(metavar="NAME", help="The receiver's device, if it is another.")
    ] = None
    host_api: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Such as ALSA or ASIO; by default the quickest."),
    ] = None
    rate: Annotated[int | None, typer.Option(metavar="HZ", help="The device's rate.")] = None
    block: Annotated[
        int | None, typer.Option(metavar="FRAMES", help="The device's block size.")
    ] = None
    inputs: Annotated[
        str | None,
        typer.Option(
            metavar="N,...",
            help="The microphones' channels, from 1: left before right, front before rear.",
        ),
    ] = None
    outputs: Annotated[
        str | None,
        typer.Option(metavar="N[,N]", help="The receivers' channels, from 1, left first."),
    ] = None

    def load(self, rig: str | None) -> profiles.Rig:
        from otoloop.live.rig import load_rig

        overrides = {
            "device": self.device,
            "output_device": self.output_device,
            "host_api": self.host_api,
            "rate_hz": self.rate,
            "block_frames": self.block,
            "input_channels": self.inputs,
            "output_channels": self.outputs,
        }
        return load_rig(rig, overrides)
