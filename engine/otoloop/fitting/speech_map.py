"""Speech at the simulated eardrum against the listener's thresholds, as a clinic draws it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from otoloop.config import Config
from otoloop.config.fitting import TARGET_LEVELS_DB_SPL, AtEardrum, Bands
from otoloop.config.real_ear import Curve, between
from otoloop.eardrum import aided
from otoloop.eardrum.ear import Ear, Floats, adult_reug_db
from otoloop.fitting.audibility import speech_db_spl, thresholds_db_spl
from otoloop.fitting.sii import BANDS_HZ, BANDWIDTHS_DB, sii
from otoloop.fitting.testbox import Box
from otoloop.units import power_to_db

FRAME_S = 0.128
PERCENTILES = 30, 99
LOUD_DB_SPL = 90
HFA_HZ = 1000, 1600, 2500
FINE_HZ = np.geomspace(160, 7000, 264)  # close enough to show a vent's comb


@dataclass(frozen=True)
class SpeechMap:
    """Levels are at the eardrum, in thirds of an octave, as [level, frequency] or [frequency]."""

    frequencies_hz: Floats
    levels_db_spl: Floats
    thresholds_db_spl: Floats | None
    unaided_db_spl: Floats
    target_db_spl: Floats | None  # None if the targets do not hold for speech
    aided_db_spl: Floats
    valleys_db_spl: Floats
    peaks_db_spl: Floats
    max_output_db_spl: Floats  # for tones at LOUD_DB_SPL
    sii_unaided: Floats | None
    sii_aided: Floats | None
    hfa_ospl90_db_spl: float  # on a 2 cc coupler
    fine_hz: Floats
    insertion_gain_db: Floats  # at `fine_hz`, for the middle level

    def describe(self) -> dict[str, Any]:
        return {k: None if v is None else np.round(v, 3).tolist() for k, v in asdict(self).items()}


def speech_maps(
    config: Config, thresholds: Mapping[str, Curve] | None = None
) -> dict[str, dict[str, Any]]:
    """By side, as plain data. `thresholds` take the place of those in the fitting."""
    return {side: each.describe() for side, each in measure_maps(config, thresholds).items()}


def on_a_rig(config: Config) -> Config:
    """If it is not on one yet, on a measured rig whose receiver is flat on a 2 cc coupler. The
    howl guard is off, since it may probe a steady tone."""
    config = config.updated({"guard.enabled": False, "programs": None})
    if config.calibration.eardrum:
        return config
    bare = tuple(Curve.of(BANDS_HZ, ear.recd_db(BANDS_HZ)) for ear in Ear.each(config))
    return config.updated({"calibration.eardrum": AtEardrum(bare=bare).model_dump()})


def measure_maps(
    config: Config, thresholds: Mapping[str, Curve] | None = None
) -> dict[str, SpeechMap]:
    sides, ears, box = config.sides, Ear.each(config), Box(on_a_rig(config))
    levels = np.array(TARGET_LEVELS_DB_SPL, float)
    gains_db, spreads_db, fine_db = map(
        np.array, zip(*(_speech(box, x) for x in levels), strict=True)
    )
    playable = 0.45 * config.rate_hz >= BANDS_HZ
    sealed_db_spl = np.zeros((len(BANDS_HZ), config.ears))
    sealed_db_spl[playable] = [box.tone_outputs(hz, [LOUD_DB_SPL])[0] for hz in BANDS_HZ[playable]]
    maps, shown = {}, 0.45 * config.rate_hz > FINE_HZ
    for index, (side, ear) in enumerate(zip(sides, ears, strict=True)):
        bands = config.fitting.ears[side] if config.fitting else None
        audiogram = (thresholds or {}).get(side, bands.thresholds_db_hl if bands else None)
        open_db = ear.reug_db(BANDS_HZ)
        unaided = speech_db_spl(levels) + open_db
        aided_db_spl = np.maximum(speech_db_spl(levels) + gains_db[..., index], 0)
        valleys, peaks = np.maximum(aided_db_spl + spreads_db[..., index].swapaxes(0, 1), 0)
        loud_hz, sealed = BANDS_HZ[playable], sealed_db_spl[playable, index]
        loud_db_spl = LOUD_DB_SPL + open_db[playable]
        loud_db_spl += ear.vented_gain_db(sealed - loud_db_spl, loud_hz)
        on_coupler = between(HFA_HZ, loud_hz, sealed) - ear.recd_db(HFA_HZ)
        targets_db = _speech_targets_db(bands)
        maps[side] = SpeechMap(
            frequencies_hz=BANDS_HZ,
            levels_db_spl=levels,
            thresholds_db_spl=thresholds_db_spl(audiogram) if audiogram else None,
            unaided_db_spl=unaided,
            target_db_spl=None if targets_db is None else unaided + targets_db,
            aided_db_spl=aided_db_spl,
            valleys_db_spl=valleys,
            peaks_db_spl=peaks,
            max_output_db_spl=between(BANDS_HZ, loud_hz, loud_db_spl),
            sii_unaided=_sii(unaided, audiogram),
            sii_aided=_sii(aided_db_spl, audiogram),
            hfa_ospl90_db_spl=float(on_coupler.mean()),
            fine_hz=FINE_HZ[shown],
            insertion_gain_db=(fine_db[1, :, index] - ear.reug_db(FINE_HZ))[shown],
        )
    return maps


def hold_for_speech(bands: Bands) -> bool:
    """Whether its targets do. A compressor gives a tone another gain than speech."""
    targets = bands.targets
    return bool(targets and (targets.signal == "speech" or len(set(targets.rows)) == 1))


def _speech_targets_db(bands: Bands | None) -> Floats | None:
    if not (bands and bands.targets and hold_for_speech(bands)):
        return None
    return np.array([between(BANDS_HZ, bands.frequencies_hz, row) for row in bands.targets.rows])


def _speech(box: Box, level_db_spl: float) -> tuple[Floats, Floats, Floats]:
    """From free field to eardrum: the gain [band, ear], how far the level strays from its mean
    [percentile, band, ear], and the gain at FINE_HZ."""
    sound, output = box.speech(level_db_spl)
    same_scale = {
        "calibration": {"mic_db_spl": 100, "receiver_db_spl": 100, "eardrum": {"margin_db": 0}}
    }
    delay = box.delays.forward + box.delays.round_trip
    heard = aided(box.config.updated(same_scale), sound, output, delay)
    frame = round(FRAME_S * box.rate_hz)
    frames = sliding_window_view(np.column_stack([sound, heard]), frame, axis=0)[:: frame // 2]
    power = np.abs(np.fft.rfft(frames * np.hanning(frame))) ** 2  # [frame, signal, bin]
    bins_hz = np.fft.rfftfreq(frame, 1 / box.rate_hz)
    low, high = np.outer(2 ** (np.array([-1, 1]) / 6), BANDS_HZ)[..., None]
    in_bands = (power @ ((bins_hz >= low) & (bins_hz < high)).T).swapaxes(1, 2)
    mean_db = power_to_db(in_bands.mean(axis=0))
    played = np.clip((bins_hz[-1] - low) / (high - low), 0, 1)  # the share under half the rate
    gain_db = mean_db[:, 1:] - mean_db[:, :1] + power_to_db(played)
    spread_db = power_to_db(np.percentile(in_bands, PERCENTILES, axis=0)) - mean_db
    fine_db = power_to_db([np.interp(FINE_HZ, bins_hz, row) for row in power.mean(axis=0)]).T
    return gain_db, spread_db[..., 1:], fine_db[:, 1:] - fine_db[:, :1]


def _sii(eardrum_db_spl: Floats, audiogram: Curve | None) -> Floats | None:
    """In quiet. Thresholds in dB HL refer to an average ear, so levels go back through that."""
    if audiogram is None:
        return None
    spectra = eardrum_db_spl - adult_reug_db(BANDS_HZ) - BANDWIDTHS_DB
    return np.array([sii(row, thresholds_db_hl=audiogram.at(BANDS_HZ)) for row in spectra])
