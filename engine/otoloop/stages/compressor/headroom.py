"""By how much the output's limits keep a fitting from what it prescribes."""

import numpy as np

from otoloop import demo
from otoloop.config import Config, load_config
from otoloop.core.engine import Engine
from otoloop.sound import resample
from otoloop.units import from_db, power_to_db

SPEECH_DB_SPL = 65
TONE_CREST_DB = 3
WORTH_TELLING_DB = 1
UNLIMITED_DB_SPL = 150  # a full scale that no fitting reaches


def undercut_notes(config: Config, advice: str = "The limiter section sets them.") -> list[str]:
    """One for each program whose fitting the limiter holds down, unless it repeats an earlier."""
    notes, seen = [], []
    for name in (None, *config.programs):
        program = config.program(name) if name else config
        sound = program.fitting, program.limiter, program.forward.gain_db
        if not program.fitting or sound in seen:
            continue
        seen.append(sound)
        ceiling_db_spl = program.limiter.ceiling_dbfs + program.calibration.receiver_db_spl
        most_db_spl = max(max(ear.max_output_db_spl) for ear in program.fitting.ears.values())
        losses_db = {
            "its maximum output": most_db_spl + TONE_CREST_DB - ceiling_db_spl,
            f"lasting speech at {SPEECH_DB_SPL} dB SPL": speech_loss_db(program),
        }
        cuts = [
            f"{what} by {db:.0f} dB" for what, db in losses_db.items() if db >= WORTH_TELLING_DB
        ]
        if cuts:
            fitting = f"the fitting of program '{name}'" if name else "the fitting"
            notes.append(f"The limits undercut {fitting}: {', and '.join(cuts)}. {advice}")
    return notes


def speech_loss_db(config: Config) -> float:
    """Synthetic speech goes through the fitting alone, with the ceiling and without."""
    speech = resample(demo.speech(), 16_000, config.rate_hz)
    speech = speech / speech.std() * from_db(SPEECH_DB_SPL - config.calibration.mic_db_spl)
    mic = np.tile(speech.astype(np.float32)[:, None], config.ears)
    bare = config.model_dump(include={"rate_hz", "fitting", "calibration", "real_ear"})
    bare |= {"forward.gain_db": config.forward.gain_db, "guard.enabled": False}

    def level_db_spl(receiver_db_spl: float, ceiling_dbfs: float) -> np.ndarray:
        limits = {
            "calibration.receiver_db_spl": receiver_db_spl,
            "limiter.ceiling_dbfs": ceiling_dbfs,
        }
        receiver = Engine(load_config("off", bare | limits)).process(mic)
        return np.asarray(power_to_db(np.mean(receiver**2, axis=0)) + receiver_db_spl)

    full_scale_db_spl, limiter = config.calibration.receiver_db_spl, config.limiter
    limited = level_db_spl(full_scale_db_spl, limiter.ceiling_dbfs)
    limited = np.minimum(limited, full_scale_db_spl + (limiter.sustained_dbfs or 0))
    return float((level_db_spl(UNLIMITED_DB_SPL, 0) - limited).max())
