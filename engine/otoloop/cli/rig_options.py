"""Options that choose the hardware. Each overrides the rig profile."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from otoloop.live import rig as profiles

Device = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="As `otoloop devices` lists it, or `simulated` for none."),
]
Rig = Annotated[str | None, typer.Option(metavar="PROFILE", help="A rig profile's name or file.")]
OutputDevice = Annotated[
    str | None, typer.Option(metavar="NAME", help="The receiver's device, if it is another.")
]
HostApi = Annotated[
    str | None, typer.Option(metavar="NAME", help="Such as ALSA or ASIO; by default the quickest.")
]
Rate = Annotated[int | None, typer.Option(metavar="HZ", help="The device's rate.")]
Block = Annotated[int | None, typer.Option(metavar="FRAMES", help="The device's block size.")]
Inputs = Annotated[
    str | None,
    typer.Option(
        metavar="N,...",
        help="The microphones' channels, from 1: left before right, front before rear.",
    ),
]
Outputs = Annotated[
    str | None, typer.Option(metavar="N[,N]", help="The receivers' channels, from 1, left first.")
]


def load(
    rig: str | None,
    *,
    device: str | None,
    output_device: str | None,
    host_api: str | None,
    rate: int | None,
    block: int | None,
    inputs: str | None,
    outputs: str | None,
) -> "profiles.Rig":
    from otoloop.live.rig import load_rig

    overrides = {
        "device": device,
        "output_device": output_device,
        "host_api": host_api,
        "rate_hz": rate,
        "block_frames": block,
        "input_channels": inputs,
        "output_channels": outputs,
    }
    return load_rig(rig, overrides)
