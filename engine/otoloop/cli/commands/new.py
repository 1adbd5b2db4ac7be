"""`otoloop new`: write a stage or a canceller that already works."""

from typing import Annotated

import typer

from otoloop.cli import options
from otoloop.cli.output import print_json

app = typer.Typer()
new = typer.Typer(
    help="Write a stage or a canceller to make your own.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.add_typer(new, name="new")

Name = Annotated[str, typer.Argument(help="The file's name, with or without its ending.")]
InC = Annotated[bool, typer.Option("--c", help="Write it in C, not Python.")]


@new.command("stage")
def stage_command(name: Name, c: InC = False, json: options.Json = False) -> None:
    """Write a working stage with one parameter, gain_db."""
    _write("stage", name, c, json, "stages=[{{stage: {file}, gain_db: -6}}]")


@new.command("canceller")
def canceller_command(name: Name, c: InC = False, json: options.Json = False) -> None:
    """Write a working NLMS canceller with one parameter, step."""
    _write("canceller", name, c, json, "canceller.rule={file}")


def _write(kind: str, name: str, in_c: bool, json: bool, assignment: str) -> None:
    import shlex

    from otoloop.files import to_json
    from otoloop.plugins.templates import write_template

    path = write_template(kind, name, in_c)
    if json:
        print_json({"kind": kind, "file": path})
        return
    file = str(path) if shlex.quote(str(path)) == str(path) else to_json(path)
    option = shlex.quote(assignment.format(file=file))
    print(f"Wrote {path}. Try it, then edit it:")
    print(f"  otoloop loopback speech --path free --out tried --set {option}")
