"""Writes the kernel calls that build an engine as C, so that it can run without Python."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from live.rigs import lacking
from otoloop import Engine
from otoloop.core.kernel import ffi, lib

KERNELS = Path(__file__).parents[2] / "kernels"
SOURCES = sorted(KERNELS.rglob("*.c"))
INCLUDES = [f"-I{KERNELS}", f"-I{Path(__file__).parent}"]
PLACES = {
    "oto_canceller *": "parts->cancellers[{}]",
    "oto_stage *": "parts->stages[{}]",
    "oto_chain *": "parts->chain",
    "oto_engine *": "parts->engine",
}


class Transcriber:
    """Stands in for the kernel, and notes each `create` call that it is given."""

    def __init__(self, folder):
        self.lines, self._folder, self._made = [], folder, {}

    def __getattr__(self, name):
        function = getattr(lib, name)

        def create(*arguments):
            part = function(*arguments)
            kind = type_name(part)
            place = PLACES[kind].format(sum(k == kind for k, _ in self._made.values()))
            if kind == "oto_stage *":
                self.lines.append(f"oto_stage *{name}(const oto_stage_setup *);")
            self.lines.append(f"{place} = {name}({', '.join(map(self._as_c, arguments))});")
            self._made[address(part)] = kind, place
            return part

        return create if name.endswith("_create") else function

    def _as_c(self, value, floats=None):
        if not isinstance(value, ffi.CData):
            return repr(int(value) if isinstance(value, bool) else value)
        kind = ffi.typeof(value)
        if kind.kind == "struct":
            floats = getattr(value, "table_length", None)
            fields = (f".{n} = {self._as_c(getattr(value, n), floats)}" for n, _ in kind.fields)
            return f"{{{', '.join(fields)}}}"
        if kind.kind == "array" and kind.length:
            return f"{{{', '.join(map(self._as_c, value))}}}"
        if not value:
            return "NULL"
        if type_name(value) == "oto_vector *":
            return "vector"
        if kind.item.cname == "float":
            return self._stored(value, len(value) if floats is None else floats)
        if type_name(value) in PLACES:
            return self._made[address(value)][1]
        return f"&({kind.item.cname}){self._as_c(value[0])}"

    def _stored(self, floats, count):
        file = self._folder / f"{len(list(self._folder.glob('*.f32')))}.f32"
        file.write_bytes(ffi.buffer(floats, 4 * count))
        return f'load("{file}", {count})'


def type_name(value):
    return ffi.typeof(value).cname.removeprefix("struct ")


def address(pointer):
    return int(ffi.cast("uintptr_t", pointer))


def transcribe(configs, round_trip, folder):
    """A C file that defines what parts.h declares, with a case for each configuration."""
    cases = []
    for index, config in enumerate(configs):
        Engine(config, round_trip)  # imports every module that takes part
        kernel = Transcriber(folder)
        with pytest.MonkeyPatch.context() as patch:
            for name, module in list(sys.modules.items()):
                if name.startswith("otoloop.") and vars(module).get("lib") is lib:
                    patch.setattr(module, "lib", kernel)
            Engine(config, round_trip)
        cases.append(f"if (index == {index}) {{\n" + "\n".join(kernel.lines) + "\n}\n")
    file = folder / "parts.c"
    file.write_text(
        f'#include "parts.h"\nconst int CASES = {len(cases)};\n'
        f"void make(const oto_vector *vector, int index, oto_parts *parts) {{\n{''.join(cases)}}}\n"
    )
    return file


def compiled(compiler, flags, sources, out):
    lacking(None if shutil.which(compiler) else f"{compiler} is not installed")
    line = [compiler, "-std=c11", *INCLUDES, *flags, *sources, "-o", out, "-lm"]
    result = subprocess.run(line, capture_output=True, text=True, check=False)
    if result.returncode and "libclang_rt" in result.stderr:
        lacking("clang's sanitizer libraries are not installed")
    assert result.returncode == 0, result.stderr
    return out
