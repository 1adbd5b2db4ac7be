"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from otoloop.pictures import check_picture

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Config = Annotated[
    str, typer.Option("--config", metavar="NAME_OR_FILE", help="A preset or a YAML file.")
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace files that are not this command's results.")
]
Folder = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder for the results.")]
Picture = Annotated[
    Path | None,
    typer.Option("--picture", metavar="FILE.png", help="Draw the result.", callback=check_picture),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override one setting; repeat for more."),
]
