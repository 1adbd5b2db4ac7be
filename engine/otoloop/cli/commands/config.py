"""`otoloop config`: check a configuration and print it whole."""

from typing import Annotated

import typer

from otoloop.cli import options
from otoloop.cli.output import print_json

app = typer.Typer()


@app.command("config")
def config_command(
    name_or_file: Annotated[str | None, typer.Argument(help="The same as --config.")] = None,
    config: options.Config = "default",
    settings: options.Settings = None,
    keys: Annotated[bool, typer.Option("--keys", help="List every key with its help.")] = False,
    json: options.Json = False,
) -> None:
    """Check a configuration, and print it with every default filled in."""
    from otoloop.config import Config, load_config
    from otoloop.core.engine import Engine
    from otoloop.offline.post import check_post
    from otoloop.settings import describe, parse_assignments, to_yaml

    resolved = load_config(name_or_file or config, parse_assignments(settings))
    Engine(resolved, round_trip=resolved.samples(2))  # finds what only building can: files, delays
    check_post(resolved.post)
    if keys and json:
        print_json({key: {"takes": t, "help": h} for key, (t, h) in describe(Config).items()})
    elif keys:
        for key, (takes, help_text) in describe(Config).items():
            print(f"{key}{f'  ({takes})' if takes else ''}\n    {help_text}")
    elif json:
        print_json(resolved.model_dump(mode="json"))
    else:
        print(to_yaml(resolved), end="")
