"""The code that Microsoft's compiler would see, compiled by clang in its stead."""

import shutil
import subprocess
from pathlib import Path

from live.rigs import lacking

KERNELS = Path(__file__).parents[2] / "kernels"
WINDOWS_HEADERS = Path("/usr/x86_64-w64-mingw32/include")
# MinGW's headers define __attribute__ away for this compiler, and clang's own headers need it.
PRELUDE = "#include <math.h>\n#include <string.h>\n#undef __attribute__\n"
MSVC = ["--target=x86_64-pc-windows-msvc", "-fms-compatibility-version=19.35", "-std=c11"]
ANY_INTRINSIC = ["-mavx512f", "-mavx512bw", "-mfma", "-mxsave"]
NOT_IN_MSVC = ["-Werror=vla", "-Werror=gnu", "-Werror=implicit-function-declaration"]


def test_msvc_gets_the_vector_routines(tmp_path):
    lacking(None if shutil.which("clang") and WINDOWS_HEADERS.exists() else "no clang or MinGW")
    (tmp_path / "prelude.h").write_text(PRELUDE)
    headers = [
        "-ffreestanding",
        "-idirafter",
        WINDOWS_HEADERS,
        "-include",
        "prelude.h",
        f"-I{KERNELS}",
    ]
    sources = [KERNELS / "vector" / f"{name}.c" for name in ("targets", "avx2", "portable")]
    line = ["clang", *MSVC, *ANY_INTRINSIC, *NOT_IN_MSVC, *headers, "-c", *sources]
    result = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert b"oto_avx2" in (tmp_path / "avx2.o").read_bytes()
    assert b"oto_avx512" in (tmp_path / "targets.o").read_bytes()
