"""The `otoloop` command. Each module in `commands/` adds its own; heavy imports come late."""

import io
import pkgutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import typer

from otoloop.cli import commands
from otoloop.errors import OtoloopError


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="A real-time hearing-aid engine for research. Not a medical device.",
        callback=lambda: None,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,  # rich's help pages would double the start-up time
        pretty_exceptions_enable=False,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        app.add_typer(import_module(f"{commands.__name__}.{module.name}").app)
    return app


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows gives pipes and files a narrow encoding
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    try:
        with _signals_interrupt():
            build_app()(arguments, prog_name="otoloop")
    except OtoloopError as error:
        sys.exit(f"otoloop: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"otoloop: {where}{error.strerror or error}")
    except MemoryError:
        sys.exit("otoloop: Out of memory. Try a shorter sound or smaller settings.")


@contextmanager
def _signals_interrupt() -> Iterator[None]:
    """SIGTERM and a closed terminal act as Ctrl-C does, so that half-written files are removed."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    fatal = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
