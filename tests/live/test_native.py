"""The kernel and the callback outside Python: under sanitizers, and for another system."""

import subprocess
import sys
from pathlib import Path

import pytest

from kernel.transcript import SOURCES, compiled, transcribe
from otoloop import load_config
from otoloop.core.registry import built_in_stages

BANDS = {"frequencies_hz": [250, 500, 1000, 2000, 4000, 6000], "gain_db": 10}
AID = {
    "microphones": 2,
    "fitting": {"left": BANDS, "right": BANDS},
    "limiter": {"ceiling_dbfs": -20.1, "sustained_dbfs": -40},
    "guard.enabled": True,
}
CANCELLERS = [
    {},
    {"rule": "slms", "lpc_order": 20, "taps": 1024},
    {"rule": "ipnlms-l0", "exact": True, "taps": 33},
]


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """Every kind of canceller, and every built-in stage."""
    keys = [{"canceller": canceller} for canceller in CANCELLERS]
    keys += [{"stages": [name], "canceller.rule": "nlms"} for name in built_in_stages()]
    configs = [load_config("default", AID | each) for each in keys]
    return transcribe(configs, 64, tmp_path_factory.mktemp("native"))


def stress(compiler, flags, parts):
    sources = [*SOURCES, parts, Path(__file__).with_name("stress.c")]
    program = compiled(
        compiler, ["-pthread", "-DOTO_ROLLED", *flags], sources, parts.with_name("stress")
    )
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
