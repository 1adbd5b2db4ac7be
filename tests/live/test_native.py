"""The kernel and the callback outside Python: under sanitizers, and for another system."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from live.rigs import lacking
from otoloop import load_config
from otoloop.cancellers import build as cancellers
from otoloop.core.kernel import ffi, lib
from otoloop.fitting import build as fitting

KERNELS = Path(__file__).parents[2] / "kernels"
SOURCES = sorted(KERNELS.rglob("*.c"))
BANDS = {"frequencies_hz": [250, 500, 1000, 2000, 4000, 6000], "gain_db": 10}
CANCELLERS = [
    load_config("default"),
    load_config("slms", {"canceller.lpc_order": 20, "canceller.taps": 1024}),
    load_config("ipnlms-l0", {"canceller.exact": True, "canceller.taps": 33}),
]


class Transcriber:
    """Stands in for the kernel, and writes each `create` call that it is given as C."""

    def __init__(self):
        self.calls = []

    def __getattr__(self, name):
        def create(vector, *arguments):
            self.calls.append(f"{name}({', '.join(['vector', *map(as_c, arguments)])})")
            return getattr(lib, name)(vector, *arguments)

        return create if name.endswith("_create") else getattr(lib, name)


def as_c(argument):
    if not isinstance(argument, ffi.CData):
        return repr(argument)
    if not argument or not (data := bytes(ffi.buffer(argument))):
        return "NULL"
    aligned = f"union {{ unsigned char bytes[{len(data)}]; double aligned; }}"
    return f"(void *)&({aligned})" + "{{" + ",".join(map(str, data)) + "}}"


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    kernel = Transcriber()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cancellers, "lib", kernel)
        patch.setattr(fitting, "lib", kernel)
        for config in CANCELLERS:
            cancellers.build_canceller(config, 0, 64)
        fitting.build_compressors(load_config("default", {"fitting.left": BANDS}))
    *makers, stage = kernel.calls
    file = tmp_path_factory.mktemp("native") / "parts.c"
    file.write_text(
        "".join(f'#include "include/{header.name}"\n' for header in KERNELS.glob("include/*.h"))
        + f"const int CANCELLERS = {len(makers)};\n"
        + f"oto_stage *make_stage(const oto_vector *vector) {{ return {stage}; }}\n"
        + "oto_canceller *make_canceller(const oto_vector *vector, int index) { return "
        + "".join(f"index == {index} ? {maker} : " for index, maker in enumerate(makers))
        + "NULL; }\n"
    )
    return file


def compiled(compiler, flags, sources, out):
    lacking(None if shutil.which(compiler) else f"{compiler} is not installed")
    line = [compiler, "-std=c11", f"-I{KERNELS}", *flags, *sources, "-o", out, "-lm"]
    result = subprocess.run(line, capture_output=True, text=True, check=False)
    if result.returncode and "libclang_rt" in result.stderr:
        lacking("clang's sanitizer libraries are not installed")
    assert result.returncode == 0, result.stderr
    return out


def stress(compiler, flags, parts):
    sources = [*SOURCES, parts, Path(__file__).with_name("stress.c")]
    program = compiled(compiler, ["-pthread", *flags], sources, parts.with_name("stress"))
    result = subprocess.run([program], capture_output=True, text=True, timeout=300, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    return [int(count) for count in result.stdout.split()]


@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_the_sanitizers_find_nothing(parts, sanitizers):
    stress("clang", ["-O1", f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"], parts)


@pytest.mark.skipif(sys.platform != "linux", reason="needs the linker's --wrap")
def test_the_callback_allocates_nothing(parts):
    wraps = [f"-Wl,--wrap={name}" for name in ("malloc", "calloc", "realloc", "free")]
    elsewhere, on_the_audio_thread = stress("cc", ["-O1", "-DCOUNT_ALLOCATIONS", *wraps], parts)
    assert elsewhere > 0
    assert on_the_audio_thread == 0


def test_the_kernel_cross_compiles_for_windows(tmp_path):
    flags = ["-shared", "-Wall", "-Werror=implicit-function-declaration"]
    library = compiled("x86_64-w64-mingw32-gcc", flags, SOURCES, tmp_path / "kernel.dll")
    assert b"oto_live_callback" in library.read_bytes()
