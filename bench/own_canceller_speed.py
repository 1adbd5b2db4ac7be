"""One NLMS loop as a user's Python file and as a user's C file, called as the engine calls them.

python bench/own_canceller_speed.py    needs a C compiler
"""

import os
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from otoloop import load_config
from otoloop.plugins import create_canceller
from otoloop.plugins.trials import CancellerTrial, whole_hops

FRAMES = 80_000
PYTHON = """
from otoloop.plugins import Canceller

class Nlms(Canceller):
    def cancel(self, played, mic):
        estimate, energy = 0.0, 1e-6
        for k in range(len(played)):
            estimate += self.filter[k] * played[k]
            energy += played[k] * played[k]
        error = mic - estimate
        scale = 0.005 * error / energy
        for k in range(len(played)):
            self.filter[k] += scale * played[k]
        return error
"""
PYTHON_FLOAT32 = """
import numpy as np
from otoloop.plugins import Canceller

class Nlms(Canceller):
    def cancel(self, played, mic):
        error = mic - played @ self.filter
        scale = np.float32(0.005 * error / (played @ played + 1e-6))
        for k in range(len(played)):
            self.filter[k] += scale * played[k]
        return error
"""
C = """
#include <otoloop_plugin.h>
typedef struct { oto_canceller canceller; float filter[OTO_MAX_FILTER]; } state;

static void cancel(oto_canceller *canceller, const oto_span *span) {
    float *restrict filter = canceller->filter;
    const int taps = canceller->length;
    for (int n = span->first; n < span->first + span->count; n++) {
        const float *restrict played = span->reference + n - (taps - 1);
        REAL estimate = 0, energy = 1e-6f;
        for (int k = 0; k < taps; k++) {
            estimate += filter[k] * played[k];
            energy += played[k] * played[k];
        }
        const REAL error = span->mic[n] - estimate, scale = 0.005f * error / energy;
        for (int k = 0; k < taps; k++)
            filter[k] += scale * played[k];
        span->cancelled[n] = error;
    }
}

static void start(oto_canceller *canceller, const oto_canceller_setup *setup) {
    *canceller = (oto_canceller){.cancel = cancel, .filter = ((state *)canceller)->filter,
                                 .length = setup->taps, .attenuation = 1};
}

const oto_plugin otoloop_plugin = {OTO_PLUGIN_VERSION, sizeof(state), .start_canceller = start};
"""
ANY_ORDER = "-fassociative-math -fno-signed-zeros -fno-trapping-math"
VARIANTS = {  # Python's own floats are doubles
    "Python, plain loops": ("nlms.py", PYTHON, ""),
    "Python, float32 and @": ("nlms.py", PYTHON_FLOAT32, ""),
    "C, float": ("nlms.c", C, "-DREAL=float"),
    "C, double, sums in any order": ("nlms.c", C, f"-DREAL=double {ANY_ORDER}"),
    "C, float, sums in any order": ("nlms.c", C, f"-DREAL=float {ANY_ORDER}"),
}


def time_ns(file: Path, taps: int) -> tuple[float, np.ndarray]:
    """The least processor time of a sample in seven runs, and the output."""
    config = load_config("default", {"canceller": {"rule": str(file), "taps": taps}})
    played = np.random.default_rng(0).uniform(-0.1, 0.1, FRAMES).astype(np.float32)
    trial = CancellerTrial(partial(create_canceller, config), played)
    times = []
    for _ in range(7):
        began = time.thread_time()
        out = trial.run(whole_hops(FRAMES))
        times.append(time.thread_time() - began)
    return 1e9 * min(times) / FRAMES, out


def main() -> None:
    compiler, lengths, first = os.environ.get("CC", "cc"), (32, 100, 512), {}
    print(f"{'ns a sample':30}" + "".join(f"{taps:>5} taps" for taps in lengths))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["OTOLOOP_CACHE"] = folder
        for index, (label, (name, text, flags)) in enumerate(VARIANTS.items()):
            os.environ["CC"] = f"{compiler} {flags}"
            (file := Path(folder, f"{index}-{name}")).write_text(text)
            cells = ""
            for taps in lengths:
                nanoseconds, out = time_ns(file, taps)
                np.testing.assert_allclose(out, first.setdefault(taps, out), atol=1e-6)
                cells += f"{nanoseconds:10.1f}"
            print(f"{label:30}{cells}", flush=True)


if __name__ == "__main__":
    main()
