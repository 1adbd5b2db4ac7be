"""Turns a user's Python class into machine code that stands alone. This runs in the child.

`self` becomes a NumPy record. One C callback calls the methods inside a `try`, because numba would
take the interpreter's lock to print an exception. What it still refers to after optimisation is
checked, so nothing on the audio thread can reach the interpreter or the heap.
"""

import io
import operator
import re
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba import carray, types  # type: ignore[attr-defined]
from numba.extending import is_jitted, overload, overload_method
from numpy.typing import NDArray

from otoloop.core.kernel import lib
from otoloop.plugins import symbols
from otoloop.plugins.authoring import members
from otoloop.plugins.loading import ENTRY, STAND_INS
from otoloop.plugins.python_file import PythonFile
from otoloop.plugins.source import RefusalError

RUN, UPDATE = lib.OTO_OWN_RUN, lib.OTO_OWN_UPDATE
State = dict[str, NDArray[Any]]

# In numba's annotated listing: a line that makes an array or a container, or calls out.
_MAKES = (
    r"= (arrayexpr|build_list|build_map|build_set)"
    r"|= (call|(inplace_)?binop|unary|getitem.*array\(bool).*(-> |:: )(array|list|List|Dict|set)"
)
_CALLS_OUT = r"\b(print|random|linalg|objmode|dot|matmul|ExternalFunction\w*)\b"


def compile_class(file: PythonFile, state: State, folder: Path) -> np.dtype[Any]:
    """Write the machine code and the first state into `folder`, and return the state's layout."""
    functions = _Functions(file)
    while True:
        dtype = np.dtype([(k, value.dtype, value.shape) for k, value in state.items()], align=True)
        callback = functions.compile(dtype, state)
        # `self.level = 0` means a number, not an integer, if a fraction is ever assigned to it.
        widened: State = {
            name: state[name].astype(kind) for name, kind in functions.narrowed(state)
        }
        if not widened:
            break
        state = state | widened
    if line := functions.first_line(r"attr=flat\)"):
        raise RefusalError("numba does not check indices into `flat`. Use ravel().", line)
    (folder / "code.o").write_bytes(_machine_code(callback, functions))
    (folder / "state").write_bytes(np.array(tuple(state.values()), dtype).tobytes())
    return dtype


class _Functions:
    """The file's functions and the class's methods, each compiled if something calls it."""

    def __init__(self, file: PythonFile) -> None:
        self._file, self._is_stage = file, file.description.kind == "stage"
        # A stage's sums keep their order, or they would depend on the block's length. A canceller
        # takes one sample a call, so its loops over taps are free to use vectors.
        jit = numba.njit(error_model="numpy", fastmath=False if self._is_stage else {"reassoc"})
        names = vars(file.module)
        for name, value in names.items():
            if isinstance(value, FunctionType) and value.__module__ == file.module.__name__:
                names[name] = jit(value)
        self._methods = {k: jit(f) for k, f in members(file.cls, FunctionType).items()}
        self._all = [*self._methods.values(), *filter(is_jitted, names.values())]
        for name, method in self._methods.items():
            _make_method(name, method)

    def compile(self, dtype: np.dtype[Any], state: State) -> Any:
        samples = types.CPointer(types.float32)
        record = types.CPointer(numba.from_dtype(dtype))
        signature = types.intc(types.intc, record, samples, samples, types.intc)
        entry = self._stage_entry(state) if self._is_stage else self._canceller_entry(state)
        try:
            return numba.cfunc(signature, error_model="numpy")(entry)
        except KeyError as error:
            name = str(error.args[0])
            raise RefusalError(
                f"it does not compile: `__init__` gives self.{name} no number or array of numbers.",
                self._file.line_with(rf"\.{re.escape(name)}\b"),
            ) from None
        except Exception as error:  # numba has no one class for code that it cannot compile
            raise self._refusal(str(error)) from None

    def _stage_entry(self, state: State) -> Any:
        process, update = self._methods["process"], self._methods["update"]
        peak_gain_db = self._methods.get("peak_gain_db", _constant_peak_gain_db)
        inputs, outputs = (int(state["ears"] * state[key]) for key in ("inputs", "outputs"))

        def entry(job: int, pointer: Any, sound: Any, out: Any, count: int) -> int:
            own = carray(pointer, 1)[0]
            try:
                if job == RUN:
                    process(own, carray(sound, (inputs, count)), carray(out, (outputs, count)))
                elif job == UPDATE:
                    update(own)
                else:
                    out[0] = peak_gain_db(own)
            except:  # noqa: E722 (numba matches no narrower class than this to every exception)
                return 0
            return 1

        return entry

    def _canceller_entry(self, state: State) -> Any:
        cancel, taps = self._methods["cancel"], len(state["filter"])

        def entry(job: int, pointer: Any, played: Any, sample: Any, count: int) -> int:
            try:
                if job == RUN:
                    sample[0] = cancel(carray(pointer, 1)[0], carray(played, taps), sample[0])
            except:  # noqa: E722
                return 0
            return 1

        return entry

    def listing(self) -> Iterator[tuple[int, str]]:
        """Each line of the file that was compiled, and numba's typed instructions for it."""
        for function in self._all:
            if function.py_func.__code__.co_filename == self._file.path and function.signatures:
                function.inspect_types(text := io.StringIO(), function.signatures[-1])
                parts = re.split(r"# --- LINE (\d+) ---", text.getvalue())
                for line, said in zip(parts[1::2], parts[2::2], strict=True):
                    instructions = "\n".join(re.findall(r"(?m)^\s*#   (.*)", said))
                    yield (
                        int(line),
                        re.sub(r"Var\(.*?:\d+\)|Record\(.*?\d;True\)", "", instructions),
                    )

    def first_line(self, pattern: str) -> int | None:
        return min((n for n, said in self.listing() if re.search(pattern, said)), default=None)

    def narrowed(self, state: State) -> Iterator[tuple[str, type]]:
        """The numbers of the state that are assigned values which they cannot hold."""
        kinds: dict[str, str] = {}
        for _, instructions in self.listing():
            kinds |= dict(re.findall(r"(?m)^(\S+) = .*(?:::|->) (\w+)$", instructions))
            for name, value in re.findall(r"(?m)^\(\S+\)\.(\w+) = (\S+)$", instructions):
                kind = {"int": int, "flo": float, "com": complex}.get(kinds.get(value, "")[:3])
                if kind and name in state and not np.can_cast(kind, state[name].dtype, "same_kind"):
                    yield name, kind

    def _refusal(self, message: str) -> RefusalError:
        message = re.sub(r"\x1b\[[0-9;]*m", "", message)
        places = re.findall(r'File "(.*)", line (\d+)', message)
        lines = [
            int(line) for path, line in places if Path(path).name == Path(self._file.path).name
        ]
        said = [line.strip() for line in message.splitlines() if line.strip()]
        said = [line for line in said if not line.startswith("Failed in")]
        reason = re.sub(r"Record\(.*?;\d+;(True|False)\)", "self", " ".join(said[:3]))
        reason = re.split(r' (File "|During:|There are \d+ candidate)', reason)[0]
        if unknown := re.search(r"name '(\w+)' is not defined", reason):
            return RefusalError(f"{unknown[0]}.", self._file.line_with(rf"\b{unknown[1]}\b"))
        if not lines and re.search("setitem|Cannot cast", reason):
            reason = f"`{'peak_gain_db' if self._is_stage else 'cancel'}` must return one number"
        return RefusalError(f"it does not compile: {reason[:400].rstrip('.')}.", *lines[:1])


@numba.njit
def _constant_peak_gain_db(own: Any) -> Any:
    return own.peak_gain_db


def _make_method(name: str, method: Any) -> None:
    overload_method(types.Record, name)(lambda own, *given: lambda own, *given: method(own, *given))


def _dot(a: Any, b: Any) -> Any:
    """Numba's own goes through the interpreter to find BLAS, which may lock or allocate."""
    if not all(isinstance(x, types.Array) and x.ndim == 1 for x in (a, b)):
        return None
    zero = np.result_type(str(a.dtype), str(b.dtype)).type(0)

    def dot(a: Any, b: Any) -> Any:
        if len(a) != len(b):
            raise ValueError
        total = zero
        for i in range(len(a)):
            total += a[i] * b[i]
        return total

    return dot


for _function in (operator.matmul, np.dot):
    overload(_function, jit_options={"fastmath": {"reassoc"}}, strict=False)(_dot)


def _machine_code(callback: Any, functions: _Functions) -> bytes:
    module = binding.parse_assembly(callback.inspect_llvm())
    for value in [*module.functions, *module.global_variables]:
        if value.name == callback.native_name:
            value.name = ENTRY
        elif not value.is_declaration and not value.name.startswith("llvm."):
            value.linkage = "internal"
    machine = binding.Target.from_default_triple().create_target_machine(
        binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), opt=3, jit=True
    )
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(3))
    passes.getModulePassManager().run(module, passes)
    outside = [v.name for v in [*module.functions, *module.global_variables] if v.is_declaration]
    outside = [name for name in outside if not name.startswith("llvm.") and name not in STAND_INS]
    if forbidden := [name for name in outside if not symbols.is_harmless(name)]:
        raise _forbidden_call(forbidden, functions)
    return bytes(machine.emit_object(module))


def _forbidden_call(names: list[str], functions: _Functions) -> RefusalError:
    if any(map(symbols.allocates, names)) and (line := functions.first_line(_MAKES)):
        return RefusalError(
            "it allocates. Make arrays in `__init__`, and write arithmetic on arrays as a loop.",
            line,
        )
    return RefusalError(
        "it calls code that may allocate, lock or need the interpreter, such as print, random"
        f" numbers or BLAS ({names[0]}).",
        functions.first_line(_CALLS_OUT),
    )
