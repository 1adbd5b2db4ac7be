"""Every vector target gives the same sound, to within rounding."""

import runpy
import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from kernel.scenes import FITTING, ROUND_TRIP, RULES, closed_loop, error_db, noise, speech
from kernel.transcript import KERNELS, SOURCES, compiled, transcribe
from live.rigs import lacking
from otoloop import Engine, OtoloopError, load_config
from otoloop.core.kernel import vector_targets
from otoloop.paths import modelled_path

CASES = {rule: (rule, {}) for rule in RULES} | {
    "slms": ("slms", {"canceller.assist": False}),  # its large first steps magnify rounding
    "exact": ("slms", {"canceller.exact": True, "canceller.p": 1.2, "canceller.taps": 33}),
    "lpc": ("slms", {"canceller.lpc_order": 20, "canceller.taps": 1024}),
    "default": ("default", {}),
    "compressor": ("off", {"fitting.left": {"gain_db": [0, 0, 2, 4, 6, 8, 6, 4], "ratio": 2}}),
    "fitted": ("default", FITTING),
}
AGREEMENT_DB = -60


def config(case, vector="portable"):
    return load_config(*CASES[case]).updated({"vector": vector})


@cache
def sound():
    return 10 * speech(0.6) + noise(0.6, -50)


@cache
def receiver(case, vector="portable"):
    return closed_loop(sound(), config(case, vector)).receiver


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("vector", [name for name in vector_targets() if name != "portable"])
def test_each_target_of_this_processor_agrees(vector, case):
    assert error_db(receiver(case, vector), receiver(case)) < AGREEMENT_DB


def test_a_target_of_another_processor_is_refused():
    with pytest.raises(OtoloopError, match="cannot run"):
        Engine(config("default", "avx2" if "neon" in vector_targets() else "neon"))


def build_runner(folder, compiler, flags, leave_out):
    parts = transcribe([config(case) for case in CASES], ROUND_TRIP, folder)
    path = ",".join(map(str, modelled_path().tolist()))
    flags = [*runpy.run_path(KERNELS / "build.py")["FLAGS"], *flags]
    flags += [f"-DROUND_TRIP={ROUND_TRIP}", f"-DPATH_TAPS={path}"]
    sources = [c for c in SOURCES if not {c.stem, c.parent.name} & leave_out]
    runner = Path(__file__).with_name("runner.c")
    return compiled(compiler, flags, [*sources, parts, runner], folder / "runner")


@pytest.fixture(scope="module")
def sixteen_lanes(tmp_path_factory):
    """The portable target in the shape of AVX-512, which few test machines have."""
    flags, others = ["-DLANES=16", "-DVECTOR=&oto_portable"], {"avx2", "avx512", "neon", "targets"}
    program = build_runner(tmp_path_factory.mktemp("lanes"), "cc", flags, {"drivers", *others})
    return [program], b"portable"


@pytest.fixture(scope="module")
def aarch64(tmp_path_factory):
    lacking(None if shutil.which("qemu-aarch64") else "qemu-aarch64 is not installed")
    folder, flags = tmp_path_factory.mktemp("aarch64"), ["-static", "-DVECTOR=oto_vector_target(0)"]
    program = build_runner(folder, "aarch64-linux-gnu-gcc", flags, {"drivers"})
    return ["qemu-aarch64", program], b"neon"


@pytest.mark.parametrize("build", ["sixteen_lanes", "aarch64"])
def test_other_builds_agree(request, build):
    command, name = request.getfixturevalue(build)
    errors_db = {}
    for index, case in enumerate(CASES):
        line = [*command, str(index)]
        run = subprocess.run(line, input=sound().tobytes(), capture_output=True, check=True)
        assert run.stderr == name
        errors_db[case] = error_db(np.frombuffer(run.stdout, "f4"), receiver(case))
    assert np.max(list(errors_db.values())) < AGREEMENT_DB, errors_db
