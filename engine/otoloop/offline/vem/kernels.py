"""The two E-steps, which are the kernel's: see kernels/include/offline.h for their arrays."""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from otoloop.core.kernel import HOP, ffi, lib
from otoloop.offline.compiled import routines, succeeded
from otoloop.offline.stft import Array

WIDTH = HOP  # frequencies come in whole blocks of this many
BLAS_THREADS = 1  # the products are small, and idle threads would spin on the kernels' cores
COMPLEX = "mixture", "filters", "uncertainty", "means", "moments", "drift", "evolution", "scatter"


def e_step(name: str, **arrays: Array) -> None:
    """Run one in the mixture's precision, with the frequencies shared among the cores."""
    mixture = arrays["mixture"]
    frames, microphones, bins = mixture.shape
    for key, array in arrays.items():
        kind = mixture.dtype if key in COMPLEX else mixture.real.dtype
        if array.dtype != kind or array.shape[-1] != bins or bins % WIDTH:
            raise TypeError(f"{key} should be {kind}, and end in whole blocks of frequencies.")
    buffers = {key: ffi.from_buffer(array) for key, array in arrays.items()}
    sizes = {"frames": frames, "microphones": microphones, "bins": bins}
    model = ffi.new("oto_mixing *", {"sources": arrays["means"].shape[1], **sizes, **buffers})
    steps = routines().e_steps if mixture.dtype == np.complex64 else lib.oto_double_e_steps()
    threads = min(numba.config.NUMBA_NUM_THREADS, bins // WIDTH)  # type: ignore[attr-defined]
    edges = [bins // WIDTH * index // threads * WIDTH for index in range(threads + 1)]

    def work(index: int) -> None:
        succeeded(getattr(steps, name)(model, edges[index], edges[index + 1]))

    with ThreadPoolExecutor(threads) as pool:
        others = pool.map(work, range(1, threads))
        work(0)
        list(others)
