"""Options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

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
Jobs = Annotated[
    int | None, typer.Option("--jobs", metavar="N", help="Cores to use; all of them by default.")
]
Picture = Annotated[
    Path | None,
    typer.Option("--picture", metavar="FILE.png", help="Draw the result.", callback=check_picture),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override one setting; repeat for more."),
]


@dataclass(frozen=True)
class Saturation:
    saturation_dbfs: Annotated[
        float | None,
        typer.Option(metavar="DBFS", help="Let the receiver saturate softly at this peak level."),
    ] = None
    saturation_lag_us: Annotated[
        float, typer.Option(metavar="US", help="Let what saturates lag the drive by this long.")
    ] = 0
    saturation_asymmetry: Annotated[
        float, typer.Option(metavar="SHARE", help="Make it lopsided, from -0.5 to 0.5.")
    ] = 0


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Lets a command's parameter be a dataclass, whose fields are options that commands share."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {x.name: x.annotation for x in own if is_dataclass(x.annotation)}
    spread = [
        option.replace(kind=option.KEYWORD_ONLY)
        for x in own
        for option in (
            inspect.signature(x.annotation).parameters.values() if x.name in groups else [x]
        )
    ]

    @wraps(command)
    def gathering(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{x.name: values.pop(x.name) for x in fields(group)})
        command(**values)

    vars(gathering)["__signature__"] = inspect.Signature(spread)
    gathering.__annotations__ = {option.name: option.annotation for option in spread}
    return gathering
