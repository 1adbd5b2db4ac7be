"""Finds stages and cancellers by name. A part's module is imported only when it is asked for."""

import inspect
import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path

from otoloop.config import Config
from otoloop.config.steps import names_code
from otoloop.core.kernel import Pointer
from otoloop.core.stage import Stage
from otoloop.errors import OtoloopError, nearest

STAGES = "otoloop.stages"  # the built-in stages' package, and other packages' entry-point group
FILE_STAGES = "otoloop.plugins:stage_type"
CANCELLERS = "otoloop.cancellers.build:build_cancellers"


@cache
def built_in_stages() -> dict[str, str]:
    """By name, each one's module."""
    modules = pkgutil.iter_modules(import_module(STAGES).__path__)
    return {m.name.replace("_", "-"): f"{STAGES}.{m.name}" for m in modules if m.name[0] != "_"}


def stage_type(name: str) -> type[Stage]:
    """Of a built-in name, an entry point, or a user's file."""
    if names_code(name):
        found = pkgutil.resolve_name(FILE_STAGES)(Path(name))
    elif module := built_in_stages().get(name):
        members = vars(import_module(module)).values()
        found = next(m for m in members if _is_stage(m) and m.__module__.startswith(module))
    else:
        found = _from_another_package(name)
    if not _is_stage(found):
        raise OtoloopError(f"'{name}' is not a Stage class.")
    return found  # type: ignore[no-any-return]


def build_cancellers(config: Config, ear: int, lead_room: int) -> list[Pointer]:
    """One for each of the ear's microphones. They may look `lead_room` ahead of the round trip."""
    return list(pkgutil.resolve_name(CANCELLERS)(config, ear, lead_room))


def _is_stage(member: object) -> bool:
    return isinstance(member, type) and issubclass(member, Stage)


def _from_another_package(name: str) -> object:
    from importlib.metadata import entry_points

    others = {point.name.lower().replace("_", "-"): point for point in entry_points(group=STAGES)}
    if name not in others:
        hint = nearest(name, [*built_in_stages(), *others])
        raise OtoloopError(f"There is no stage '{name}'. {hint} Your own file ends in .py or .c.")
    try:
        found = others[name].load()
    except (ImportError, AttributeError) as error:
        raise OtoloopError(f"Cannot load the stage '{name}': {error}.") from None
    if isinstance(found, type) and not _is_stage(found):  # written as a user's file is
        return pkgutil.resolve_name(FILE_STAGES)(Path(inspect.getfile(found)))
    return found
