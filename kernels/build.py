"""The cffi build of `otoloop._kernel`: every C file here, declared by the headers in include/."""

import os
import re
import sysconfig
from pathlib import Path

from cffi import FFI

KERNELS = Path(os.path.relpath(Path(__file__).parent))  # setuptools wants relative paths
FIRST = {"otoloop_plugin": 0, "otoloop": 1, "saturation": 1}  # the others use these
HEADERS = sorted((KERNELS / "include").glob("*.h"), key=lambda h: (FIRST.get(h.stem, 2), h.stem))
STAGES = "".join(  # so that a stage needs no header of its own
    f"oto_stage *oto_{source.stem}_create(const oto_stage_setup *setup);\n"
    for source in sorted(KERNELS.glob("stages/*.c"))
    if f"oto_{source.stem}_create(" in source.read_text(encoding="utf-8")
)
USES_MSVC = sysconfig.get_platform().startswith("win")

# No contraction into multiply-adds, or a vectorised loop and its scalar remainder could round
# differently, and the output would depend on the block size.
FLAGS = ["-std=c11", "-O3", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
FLAGS += ["-fno-wrapv", "-fvisibility=hidden", "-g0"]
MSVC_FLAGS = ["/std:c11", "/O2", "/fp:precise", "/experimental:c11atomics", "/utf-8"]

ffi = FFI()
for header in HEADERS:
    ffi.cdef(re.sub(r"(?m)^#.*$", "", header.read_text(encoding="utf-8")))
ffi.cdef(STAGES)
ffi.set_source(
    "otoloop._kernel",
    "".join(f'#include "include/{header.name}"\n' for header in HEADERS) + STAGES,
    sources=sorted(map(str, KERNELS.rglob("*.c"))),
    depends=sorted(map(str, KERNELS.rglob("*.h"))),
    include_dirs=[str(KERNELS)],
    libraries=[] if USES_MSVC else ["m"],
    extra_compile_args=MSVC_FLAGS if USES_MSVC else FLAGS,
)
