"""Machine code from a user's file, loaded into this process. It needs no numba."""

import ctypes
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from otoloop.core.kernel import Pointer, ffi, lib, owned
from otoloop.plugins.source import Description, Source, Target

ENTRY = "otoloop_call"
# Numba's slice assignments and error messages have paths that allocate. Given no memory, they
# raise; so compiled Python cannot allocate, whichever path it takes.
STAND_INS = {
    "NRT_Allocate": "oto_own_no_memory",
    "NRT_MemInfo_alloc": "oto_own_no_memory",
    "NRT_MemInfo_call_dtor": "oto_own_no_memory",
    "NRT_Free": "oto_own_no_memory",
    "numba_attempt_nocopy_reshape": "oto_own_reshape",
}

Values = Sequence[float]


class Declared(NamedTuple):
    inputs: int
    outputs: int
    latency: int
    peak_gain_db: float


class PythonCode:
    def __init__(
        self, target: Target, description: Description, folder: Path, layout: dict[str, int]
    ) -> None:
        self._target, self._description, self._layout = target, description, layout
        self._state = (folder / "state").read_bytes()
        self._library = _link((folder / "code.o").read_bytes())
        self._call = ffi.cast("int (*)(int, void *, float *, float *, int)", self._library[ENTRY])

    def declare(self, values: Values) -> Declared:
        state, gain_db = self._started(values), ffi.new("float *", np.nan)
        if self._call(lib.OTO_OWN_UPDATE, ffi.from_buffer(state), gain_db, gain_db, 0):
            self._call(lib.OTO_OWN_PEAK_GAIN, ffi.from_buffer(state), gain_db, gain_db, 0)
        layout = self._layout
        return Declared(layout["inputs"], layout["outputs"], layout["latency"], gain_db[0])

    def stage(self, values: Values) -> Pointer:
        channels = {key: self._target.ears * self._layout[key] for key in ("inputs", "outputs")}
        return self._create(lib.oto_own_stage_create, self._started(values), channels)

    def canceller(self, values: Values, start: NDArray[np.float32] | None = None) -> Pointer:
        state, at, taps = self._started(values), self._layout["filter_at"], self._layout["taps"]
        _start_from(start, np.frombuffer(state, np.float32, taps, at))
        return self._create(lib.oto_own_canceller_create, state, {"filter_at": at, "taps": taps})

    def _started(self, values: Values) -> bytearray:
        state = bytearray(self._state)
        np.frombuffer(state, float, len(values))[:] = np.array(
            values, np.float32
        )  # as `set` gives them
        return state

    def _create(self, create: Any, state: bytearray, fields: dict[str, int]) -> Pointer:
        code = {
            "call": self._call,
            "state": ffi.from_buffer(state),
            "bytes": len(state),
            "parameters": len(self._description.parameters),
            "meters": len(self._description.meters),
        }
        return owned(create(ffi.new("oto_own_code *", code | fields)))


class CCode:
    def __init__(self, target: Target, folder: Path) -> None:
        self._target, self._plugin = target, open_plugin(folder)

    def declare(self, values: Values) -> Declared:
        inputs = self._target.inputs
        declaration = ffi.new("oto_declaration *", {"inputs": inputs, "outputs": inputs})
        self._plugin.declare(self._setup(values, Declared(inputs, inputs, 0, 0)), declaration)
        return Declared(*(getattr(declaration, name) for name in Declared._fields))

    def stage(self, values: Values) -> Pointer:
        stage = owned(ffi.cast("oto_stage *", lib.oto_own_allocate(self._plugin.size)))
        self._plugin.start_stage(stage, self._setup(values, self.declare(values)))
        return stage

    def canceller(self, values: Values, start: NDArray[np.float32] | None = None) -> Pointer:
        canceller = owned(ffi.cast("oto_canceller *", lib.oto_own_allocate(self._plugin.size)))
        setup = {"rate_hz": self._target.rate_hz, "taps": self._target.taps}
        setup_in_c = ffi.new("oto_canceller_setup *", {**setup, "parameters": list(values)})
        self._plugin.start_canceller(canceller, setup_in_c)
        if start is not None:
            taps = np.frombuffer(ffi.buffer(canceller.filter, 4 * canceller.length), np.float32)
            _start_from(start, taps[::-1])
        return canceller

    def _setup(self, values: Values, declared: Declared) -> Pointer:
        setup = {"rate_hz": self._target.rate_hz, "ears": self._target.ears}
        setup |= {name: getattr(declared, name) for name in ("inputs", "outputs", "latency")}
        return ffi.new("oto_stage_setup *", {**setup, "parameters": list(values)})


Code = PythonCode | CCode


def load(
    source: Source, target: Target, description: Description, folder: Path, layout: dict[str, int]
) -> Code:
    return CCode(target, folder) if source.is_c else PythonCode(target, description, folder, layout)


def open_plugin(folder: Path) -> Pointer:
    """The `oto_plugin` of a compiled C file, which stays loaded."""
    library = ctypes.CDLL(str(folder / "code.so"))
    return ffi.cast(
        "oto_plugin *", ctypes.addressof(ctypes.c_int.in_dll(library, "otoloop_plugin"))
    )


def _start_from(start: NDArray[np.float32] | None, taps: NDArray[np.float32]) -> None:
    if start is not None and len(start):
        taps[:] = np.pad(start, (0, len(taps)))[: len(taps)]


_libraries: list[Any] = []
_linking = Lock()


def _link(machine_code: bytes) -> Any:
    from llvmlite import binding

    builder = binding.JITLibraryBuilder().add_object_img(machine_code).add_current_process()
    for name, ours in STAND_INS.items():
        builder.import_symbol(name, int(ffi.cast("uintptr_t", ffi.addressof(lib, ours))))
    with _linking:
        _libraries.append(builder.export_symbol(ENTRY).link(_linker(), str(len(_libraries))))
        return _libraries[-1]


@cache
def _linker() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.create_lljit_compiler()
