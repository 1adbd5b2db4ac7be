"""Compiles a user's C file. This runs in the child."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np

from otoloop import include
from otoloop.core.kernel import Pointer, ffi, lib
from otoloop.plugins import symbols
from otoloop.plugins.loading import open_plugin
from otoloop.plugins.source import MAX_STATE_BYTES, Description, RefusalError, Source

# No contraction into multiply-adds, or a vectorised loop and its remainder could round differently.
FLAGS = ["-std=gnu11", "-O3", "-march=native", "-ffp-contract=off", "-fno-math-errno", "-fPIC"]
FLAGS += ["-Werror=implicit-function-declaration", "-Werror=incompatible-pointer-types"]
FLAGS += [f"-fno-builtin-{name}" for name in ("malloc", "calloc", "free", "printf", "fprintf")]
COMPILE_S = 300


class CFile:
    def __init__(self, source: Source, folder: Path) -> None:
        self._source, self._folder = source, folder
        compiler = shlex.split(os.environ.get("CC") or "cc")
        (folder / "code.c").write_text(source.text, encoding="utf-8")
        self._run(*compiler, *FLAGS, f"-I{include.__path__[0]}", "-c", "code.c", "-o", "code.o")
        for symbol in re.findall(r"(?m)(\w+)$", self._run("nm", "-u", "code.o")):
            self._check_call(symbol)
        self._run(*compiler, "-shared", "code.o", "-o", "code.so", "-lm")
        try:
            self.description = _describe(open_plugin(folder))
        except ValueError:
            raise RefusalError(
                "it defines no `const oto_plugin otoloop_plugin`. `otoloop new` shows how."
            ) from None

    def _run(self, *command: str) -> str:
        try:
            done = subprocess.run(
                command, cwd=self._folder, capture_output=True, text=True, timeout=COMPILE_S
            )
        except FileNotFoundError:
            raise RefusalError(f"compiling it needs `{command[0]}`, which is missing.") from None
        if done.returncode == 0:
            return done.stdout
        if error := re.search(r"(?m)^code\.c:(\d+):(?:\d+:)? (?:fatal )?error: (.*)", done.stderr):
            raise RefusalError(f"it does not compile: {error[2]}", int(error[1]))
        raise RefusalError(f"it does not compile: {done.stderr.strip()[:1000]}")

    def _check_call(self, symbol: str) -> None:
        if symbols.is_harmless(symbol):
            return
        name = re.sub(r"^_+|_chk$", "", symbol)
        call = re.search(rf"\b{name}\s*\(", self._source.text)
        line = self._source.text.count("\n", 0, call.start()) + 1 if call else None
        if symbols.allocates(symbol):
            raise RefusalError(f"it allocates ({name}). Keep all memory in the state.", line)
        raise RefusalError(f"it uses {name}. The audio thread may call only maths and mem*.", line)


def _describe(plugin: Pointer) -> Description:
    if plugin.version != lib.OTO_PLUGIN_VERSION:
        raise RefusalError("otoloop_plugin.version must be OTO_PLUGIN_VERSION.")
    if bool(plugin.start_canceller) == bool(plugin.start_stage and plugin.declare):
        raise RefusalError("otoloop_plugin needs declare and start_stage, or start_canceller.")
    kind = "canceller" if plugin.start_canceller else "stage"
    if not ffi.sizeof(f"oto_{kind}") <= plugin.size <= MAX_STATE_BYTES:
        raise RefusalError(
            f"otoloop_plugin.size is {plugin.size}. It must be the size of a state that begins with"
            f" an oto_{kind}, of at most {MAX_STATE_BYTES >> 20} MB."
        )
    parameters = {
        _text(parameter.name): {
            "default": _as_typed(parameter.value),
            "low": _as_typed(parameter.low),
            "high": _as_typed(parameter.high),
            "unit": _text(parameter.unit),
            "help": _text(parameter.help),
        }
        for parameter in plugin.parameters
        if parameter.name
    }
    return Description(kind, parameters, {}, [_text(name) for name in plugin.meters if name])


def _text(pointer: Pointer) -> str:
    return str(ffi.string(pointer).decode(errors="replace")) if pointer else ""


def _as_typed(value: float) -> float:
    """0.1, not the 0.100000001 that a C float holds."""
    return float(str(np.float32(value)))
