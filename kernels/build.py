"""The cffi build of `otoloop._kernel`: every C file here, declared by the headers in include/."""

import os
import re
import sysconfig
from pathlib import Path

from cffi import FFI

KERNELS = Path(os.path.relpath(Path(__file__).parent))  # setuptools wants relative paths
HEADERS = sorted((KERNELS / "include").glob("*.h"), key=lambda h: (h.stem != "otoloop", h.stem))
USES_MSVC = sysconfig.get_platform().startswith("win")

# No contraction into multiply-adds, or a vectorised loop and its scalar remainder could round
# differently, and the output would depend on the block size.
FLAGS = ["-std=c11", "-O3", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
FLAGS += ["-fno-wrapv", "-fvisibility=hidden", "-g0"]
MSVC_FLAGS = ["/std:c11", "/O2", "/fp:precise", "/experimental:c11atomics", "/utf-8"]

ffi = FFI()
for header in HEADERS:
    ffi.cdef(re.sub(r"(?m)^#.*$", "", header.read_text(encoding="utf-8")))
ffi.set_source(
    "otoloop._kernel",
    "\n".join(f'#include "include/{header.name}"' for header in HEADERS),
    sources=sorted(map(str, KERNELS.rglob("*.c"))),
    depends=sorted(map(str, KERNELS.rglob("*.h"))),
    include_dirs=[str(KERNELS)],
    libraries=[] if USES_MSVC else ["m"],
    extra_compile_args=MSVC_FLAGS if USES_MSVC else FLAGS,
)
