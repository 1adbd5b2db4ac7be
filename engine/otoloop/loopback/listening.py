"""Makes what an aid played safe to listen to, however it howled."""

import numpy as np

from otoloop.metrics.feedback import howl_threshold_db, levels_db, mean_level_db
from otoloop.sound import Samples
from otoloop.units import from_db

LEVEL_DBFS = -26
HOWL_DBFS = -34  # a whistle near 3 kHz sounds far louder than speech of the same level
PEAK = 0.5
FRAME_S = 0.01
LISTENING_NOTE = "Howls are turned down to spare your ears; the figures count them in full."


def for_listening(receiver: Samples, ideal: Samples, rate_hz: int) -> Samples:
    """Scale receiver[sample, ear] so that `ideal` would be at −26 dBFS, and turn howls down."""
    frame = round(FRAME_S * rate_hz)
    padding = [(0, -len(receiver) % frame), (0, 0)]
    heard_db, ideal_db = (levels_db(np.pad(x, padding), frame) for x in (receiver, ideal))
    scale_db = min(LEVEL_DBFS - float(mean_level_db(ideal_db).max()), 60)
    howling = heard_db > howl_threshold_db(ideal_db)
    allowed_db = np.maximum(ideal_db + scale_db, HOWL_DBFS)
    gains_db = np.where(howling, np.minimum(allowed_db - heard_db, scale_db), scale_db).min(axis=1)
    edges_db = np.minimum(np.r_[gains_db[0], gains_db], np.r_[gains_db, gains_db[-1]])
    gains = from_db(np.interp(np.arange(len(receiver)) / frame, np.arange(len(edges_db)), edges_db))
    return np.asarray(np.clip(receiver * gains[:, None], -PEAK, PEAK), np.float32)
