"""Options of the control interface, which `console` and `live --control` serve."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer


@dataclass(frozen=True)
class Server:
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="The port; 0 picks a free one.")
    ] = 0
    host: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="Where to listen; 0.0.0.0 lets other machines in."),
    ] = "127.0.0.1"
    folder: Annotated[
        Path, typer.Option(metavar="DIR", help="The one folder that requests can read and write.")
    ] = Path("otoloop-console")
