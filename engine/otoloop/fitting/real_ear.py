"""A fitting's insertion gain at the simulated eardrum, and what keeps it from its targets."""

from dataclasses import dataclass

import numpy as np

from otoloop.config import Config
from otoloop.config.fitting import LEAST_BAND_GAIN_DB, TARGET_LEVELS_DB_SPL
from otoloop.eardrum.ear import Ear, Floats
from otoloop.fitting.speech_map import hold_for_speech, on_a_rig
from otoloop.fitting.testbox import ROOM_DB_SPL, Box

UNMARKED = "the lack of insertion_gain (fit again)"


@dataclass(frozen=True)
class RealEarGain:
    """Arrays are [level, band]. The vent's sound counts by its power, without the comb."""

    signal: str
    frequencies_hz: Floats
    target_db: Floats
    gain_db: Floats
    losses_db: dict[str, Floats]  # by cause
    other_vent: bool  # than the one that it was fitted for

    @property
    def unexplained_db(self) -> Floats:
        """A loss excuses only too little gain. The vent's is negative where it lets in too much."""
        error, losses = self.gain_db - self.target_db, np.array([*self.losses_db.values()])
        lost, gained = (np.maximum(sign * losses, 0).sum(axis=0) for sign in (1, -1))
        return np.asarray(error - np.clip(error, -lost, gained))


def real_ear_gain(config: Config) -> RealEarGain | None:
    """Of a configuration for one ear; None if it has no targets."""
    if not config.fitting:
        return None
    ((side, bands),), (ear,) = config.fitting.ears.items(), Ear.each(config)
    if not bands.targets:
        return None
    hz, target_db = np.array(bands.frequencies_hz, float), np.array(bands.targets.rows)
    levels = np.array(TARGET_LEVELS_DB_SPL, float)
    signal = "speech" if hold_for_speech(bands) else "tones"

    def measured_db(config: Config, lowered_db: float = 0) -> Floats:
        box = Box(config)
        if signal == "speech":
            gain_db = np.array([box.speech_gains(hz, level)[:, 0] for level in levels])
        else:
            gain_db = np.array(
                [box.tone_outputs(f, TARGET_LEVELS_DB_SPL)[:, 0] - levels for f in hz]
            ).T
        return ear.vented_gain_db(gain_db + lowered_db - ear.reug_db(hz), hz)

    rig = on_a_rig(config)
    room: dict[str, object] = {
        f"fitting.{side}.max_output_db_spl": 132,
        "calibration.receiver_db_spl": ROOM_DB_SPL,
    }
    lowered_db = min(bands.gain_db) - LEAST_BAND_GAIN_DB  # for a profound loss, that is not enough
    room |= {
        f"fitting.{side}.gain_db": np.maximum(
            np.subtract(bands.gain_db, lowered_db), LEAST_BAND_GAIN_DB
        )
    }
    gain_db, unlimited_db = measured_db(rig), measured_db(rig.updated(room), lowered_db)
    losses_db = {"the output limit": unlimited_db - gain_db}
    assert rig.calibration.eardrum
    if not (bands.insertion_gain and rig.calibration.eardrum.measured):
        free = room | {f"fitting.{side}.insertion_gain": True, "calibration.eardrum.measured": True}
        cause = "the unknown response" if bands.insertion_gain else UNMARKED
        losses_db[cause] = measured_db(rig.updated(free), lowered_db) - unlimited_db
    losses_db = {cause: np.maximum(loss_db, 0) for cause, loss_db in losses_db.items()}
    losses_db["the vent"] = target_db - ear.vented_gain_db(ear.sealed_gain_db(target_db, hz), hz)
    other_vent = (bands.targets.vent or "sealed") != (ear.own.vent or "sealed")
    return RealEarGain(signal, hz, target_db, gain_db, losses_db, other_vent)
