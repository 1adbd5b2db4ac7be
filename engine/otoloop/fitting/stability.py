"""Where a fitting asks for more gain than a feedback path leaves stable."""

from dataclasses import dataclass

import numpy as np

from otoloop import loopback
from otoloop.config import Config
from otoloop.config.fitting import Bands
from otoloop.errors import OtoloopError
from otoloop.files import PathLike
from otoloop.stages.compressor.design import Floats, column
from otoloop.units import to_db

SPEECH_DB_SPL, NOISE_DB = 65, -35
RUNS_S = (10, 12, 14)  # the canceller is judged by the worst of its filters at these times
GRID = 4096


@dataclass(frozen=True)
class Stability:
    """Over `frequencies_hz`, which are the bands: each holds its worst frequency's margin."""

    frequencies_hz: Floats
    most_gain_db: Floats  # which soft sounds get
    stable_gain_db: Floats
    cancelled_stable_gain_db: Floats

    def too_much_hz(self, *, cancelled: bool) -> list[float]:
        stable = self.cancelled_stable_gain_db if cancelled else self.stable_gain_db
        return [float(hz) for hz in self.frequencies_hz[self.most_gain_db > stable]]


def stability(config: Config, path: PathLike) -> tuple[dict[str, Stability], list[str]]:
    """By side, from running the fitting on synthetic speech in closed loop; and the run's notes."""
    if config.fitting is None:
        raise OtoloopError("This configuration has no fitting.")
    level = SPEECH_DB_SPL - config.calibration.mic_db_spl
    guarded = config.updated({"guard.enabled": True})  # as in live mode
    runs = [
        loopback.run(
            "speech", path, guarded, seconds=s, level=level, noise_db=NOISE_DB, keep_signals=False
        )
        for s in RUNS_S
    ]
    results = {}
    for ear, (side, bands) in enumerate(config.fitting.ears.items()):
        taps = np.pad(runs[0].paths.taps[0, ear], (runs[0].scene.round_trip or 0, 0))
        size = max(GRID, 2 * len(taps))
        response = np.fft.rfft(taps, size)
        left = [response - np.fft.rfft(run.engine.feedback_estimate(ear), size) for run in runs]
        most_gain_db = column(bands, "gain_db") + config.forward.gain_db
        hz = np.linspace(0, config.rate_hz / 2, len(response))
        digital_db = runs[0].engine.state.gain_db(ear, hz)
        results[side] = Stability(
            column(bands, "frequencies_hz"),
            most_gain_db,
            most_gain_db + _margins_db(bands, hz, to_db(response) + digital_db),
            most_gain_db + _margins_db(bands, hz, to_db(left).max(axis=0) + digital_db),
        )
    notes = runs[0].paths.notes
    return results, [*dict.fromkeys(notes.assumed + notes.read)]


def _margins_db(bands: Bands, hz: Floats, loop_db: Floats) -> Floats:
    """The least margin among the frequencies nearest to each band, whatever the loop's phase."""
    centres = column(bands, "frequencies_hz")
    nearest = np.digitize(hz, np.sqrt(centres[1:] * centres[:-1]))
    return np.array([-loop_db[nearest == band].max() for band in range(len(centres))])
