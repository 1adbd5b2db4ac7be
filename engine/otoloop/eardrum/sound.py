"""The sound at the eardrum: the receiver's, less what leaks out, and what comes in by the vent."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from otoloop.config import Config
from otoloop.eardrum.ear import Ear, Floats
from otoloop.eardrum.filters import minimum_phase
from otoloop.sound import Samples
from otoloop.units import from_db

RINGING_MS = 40  # of the narrowest vent


class Eardrum:
    """Takes a signal block by block. In what it gives, an RMS of 1 is `receiver_db_spl`.

    `round_trip` is the rig's delay in samples, by which the receiver's sound is late. With
    `free_field`, the result is the sound around an open ear that would give the same at its
    eardrum, which is what headphones and models of hearing take.
    """

    def __init__(self, config: Config, round_trip: int = 0, *, free_field: bool = False) -> None:
        calibration = config.calibration
        self._ears, self._microphones = config.ears, config.microphones
        rate_hz, size = config.rate_hz, 2 * config.samples(RINGING_MS / 2)
        margin_db = calibration.eardrum.margin_db if calibration.eardrum else 0
        outside = from_db(calibration.mic_db_spl - calibration.receiver_db_spl)
        filters = []
        for ear in Ear.each(config):

            def through(leak: NDArray[np.complex128], open_ears: int, ear: Ear = ear) -> Floats:
                taps = minimum_phase(lambda hz: open_ears * ear.reug_db(hz), rate_hz)
                return np.convolve(np.fft.irfft(leak, size), taps)

            warp = np.pi / rate_hz  # the bilinear transform, which keeps the filters causal
            scale = ear.vent_hz / np.tan(warp * ear.vent_hz) if ear.vent_hz else 1
            stays, enters = ear.vent(scale * np.tan(warp * np.fft.rfftfreq(size, 1 / rate_hz)))
            played = through(stays, (not calibration.eardrum) - free_field) * from_db(-margin_db)
            direct = through(enters, not free_field) * outside
            filters.append([np.pad(played, (round_trip, 0)), np.pad(direct, (0, round_trip))])
        self._filters: Floats = np.array(filters).T  # [tap, receiver or sound, ear]
        self._tail = np.zeros((len(self._filters) - 1, config.ears))

    @staticmethod
    def vented(config: Config) -> bool:
        return any(ear.vent_hz for ear in Ear.each(config))

    def hear(self, receiver: ArrayLike, sound: ArrayLike) -> Samples:
        """[frame, ear], for receiver[frame, ear] and the sound[frame, channel] at the microphones.
        The sound may also have a column for each ear, or one for both."""
        played, outside = (np.asarray(x, float) for x in (receiver, sound))
        played, outside = (x[:, None] if x.ndim == 1 else x for x in (played, outside))
        if outside.shape[1] == self._ears * self._microphones:
            outside = outside[:, :: self._microphones]
        inputs = np.stack(np.broadcast_arrays(played, outside), axis=1)
        frames, ringing = len(inputs), len(self._tail)
        size = 1 << (2 * ringing if frames < 4 * ringing else 8 * ringing).bit_length()
        response, step = np.fft.rfft(self._filters, size, axis=0), size - ringing
        heard = np.pad(self._tail, [(0, frames + size), (0, 0)])
        for start in range(0, frames, step):
            mixed = (np.fft.rfft(inputs[start : start + step], size, axis=0) * response).sum(1)
            heard[start : start + size] += np.fft.irfft(mixed, axis=0)
        self._tail = heard[frames : frames + ringing].copy()
        return heard[:frames].astype(np.float32)


def aided(
    config: Config,
    sound: ArrayLike,
    receiver: ArrayLike,
    round_trip: int = 0,
    *,
    free_field: bool = False,
) -> Samples:
    """`Eardrum.hear` for whole signals."""
    return Eardrum(config, round_trip, free_field=free_field).hear(receiver, sound)


def unaided(config: Config, sound: ArrayLike, *, free_field: bool = False) -> Samples:
    """The sound at the open ears' eardrums, on the same scale as `aided`."""
    calibration = config.calibration
    bare = config.updated(
        {
            "calibration.eardrum": None,
            **{f"real_ear.{side}.vent": "sealed" for side in config.sides},
            "programs": None,
        }
    )
    outside = np.asarray(sound, float).reshape(np.shape(sound)[0], -1)
    outside = outside[:, :: config.microphones] if outside.shape[1] == config.channels else outside
    outside = outside * from_db(calibration.mic_db_spl - calibration.receiver_db_spl)
    return aided(bare, outside, outside, free_field=free_field)
