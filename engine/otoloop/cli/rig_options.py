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
    str | None, typer.Option(metavar="N[,N]", help="The microphones' channels, from 1, left first.")
]
Outputs = Annotated[
    str | None, typer.Option(metavar="N[,N]", help="The receivers' channels, from 1, left first.")
]

_KEYS = (
    "device",
    "output_device",
    "host_api",
    "rate_hz",
    "block_frames",
    "input_channels",
    "output_channels",
)


def load(rig: str | None, *values: str | int | None) -> "profiles.Rig":
    """`values` are the options above, in their order and without the profile."""
    from otoloop.live.rig import load_rig

    return load_rig(rig, dict(zip(_KEYS, values, strict=True)))
