"""What a user may change in live mode, and each value as the engine takes it."""

from collections.abc import Mapping
from os import PathLike
from os.path import lexists
from pathlib import PurePath
from typing import Any

from otoloop.config import Config, load_config, preset_names
from otoloop.config.steps import names_code
from otoloop.core.control import plain
from otoloop.errors import OtoloopError, nearest
from otoloop.live.code import WorkingCopies, check_code, map_code, map_strings
from otoloop.live.driver import Driver

NAMES = (
    *("gain_db", "mute", "freeze", "bypass", "canceller"),
    *("fitting", "stages", "program", "delay_ms", "mark"),
)
BOTH_EARS = ("bypass", "canceller", "delay_ms")


def resolve(
    driver: Driver, copies: WorkingCopies, name: str, value: Any, ear: int | None, trusted: bool
) -> Any:
    """The value with its files read and its code compiled, which may take seconds."""
    if name not in NAMES and name not in (parameters := list(driver.engine.parameters())):
        raise OtoloopError(f"'{name}' cannot be changed. {nearest(name, [*NAMES, *parameters])}")
    if name in BOTH_EARS and ear not in ([None] if driver.config.ears > 1 else [None, 0]):
        raise OtoloopError(f"'{name}' is for both ears at once.")
    if name == "bypass" and value not in (True, False):
        raise OtoloopError(f"bypass is true or false, not '{value}'.")
    if name == "delay_ms":
        delay_ms = driver.config.updated({"forward.delay_ms": value}).forward.delay_ms
        return delay_ms if delay_ms == "auto" else delay_ms - driver.routing.conversion_ms
    if name not in ("fitting", "canceller", "stages"):
        return value
    if not trusted:
        value = _without_files(copies, name, plain(name, value))
    if name != "stages" and isinstance(value, str | PathLike | Config):
        source, loaded = value, load_config(value)
        value, real_ear = getattr(loaded, name), loaded.real_ear
        if name == "fitting" and real_ear.given and real_ear != driver.config.real_ear:
            raise OtoloopError("That fitting is for another real_ear. Start live mode with it.")
        if value is None:
            named = "That configuration" if isinstance(source, Config) else source
            raise OtoloopError(f"{named} holds no fitting.")
    if name == "fitting":
        return value
    value = map_code(plain(name, value), copies.adopt)
    config = driver.engine.state.config
    if name == "canceller":
        value = load_config("default", {name: value}).canceller
        check_code(config.model_copy(update={name: value}))
    else:
        check_code(config.updated({name: value}))
    return value


def _without_files(copies: WorkingCopies, name: str, value: Any) -> Any:
    """It may name presets, built-in parts, and the code files that the session already runs."""
    running = {original.name: copies.path(n) for n, original in list(copies.originals.items())}
    if name != "stages" and not isinstance(value, Mapping) and value not in preset_names():
        raise OtoloopError(f"{name} takes keys or a preset here, not a file.")

    def checked(key: str, text: str) -> str:
        path = PurePath(text.strip())
        if names_code(text) and path.name in running:
            return running[path.name]
        is_part = key in ("", "stage", "rule")  # whose bare names are never opened
        is_file = path.suffix or len(path.parts) > 1 or (not is_part and lexists(text.strip()))
        if key != "name" and (key == "start_path" or is_file):
            raise OtoloopError(f"'{text}' names a file, which this request may not do.")
        return text

    return map_strings(value, checked)
