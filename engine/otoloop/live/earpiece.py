"""An earpiece in software, so that live mode runs through real PortAudio with no hardware."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from otoloop.acoustics.saturation import Saturation
from otoloop.channels import at_microphones
from otoloop.config.fitting import FREQUENCIES_HZ
from otoloop.config.real_ear import Curve
from otoloop.core.kernel import HOP, Pointer, ffi, lib, owned, vector_target
from otoloop.eardrum.ear import adult_reug_db
from otoloop.errors import OtoloopError
from otoloop.live import jack, portaudio
from otoloop.live.calibration import ChannelCalibration, Reading
from otoloop.live.rig import MOST_MICROPHONES
from otoloop.paths import modelled_path
from otoloop.sound import Samples, resample
from otoloop.units import from_db

NAME = "earpiece"
MAX_SHIFT_S = 0.6
SPEECH_DBFS = -68.0  # with 30 dB of gain, its peaks stay under an uncalibrated rig's ceiling
FULL_SCALE_DB_SPL = 120  # at which a rig's default limits are the same, calibrated or not


def default_sound(rate_hz: int) -> NDArray[np.float32]:
    """Synthetic speech at `SPEECH_DBFS`."""
    from otoloop.demo import speech

    return at_level(resample(speech(), 16_000, rate_hz), SPEECH_DBFS)


def at_level(sound: NDArray[np.float32], level_dbfs: float) -> NDArray[np.float32]:
    """The sound at this RMS level, over a microphone's noise 40 dB below it."""
    noise = 0.01 * np.random.default_rng(0).standard_normal(sound.shape, np.float32)
    return np.asarray((sound / (sound.std() or 1) + noise) * from_db(level_dbfs), np.float32)


def check_format(rate_hz: int, block_frames: int, ears: int, microphones: int) -> None:
    fits = ears in (1, 2) and 1 <= microphones <= MOST_MICROPHONES
    if not (8_000 <= rate_hz <= 192_000 and 16 <= block_frames <= 4096 and fits):
        raise OtoloopError(
            "The software earpiece takes rates from 8000 to 192000 Hz, blocks of 16 to 4096"
            " frames, and one or two ears with one to three microphones each."
        )


class Acoustics:
    """microphone = sound + path * receiver, in C. Paths and sound are at `rate_hz`, and each is
    [sample], [sample, ear] or [sample, channel]. A sound with too few columns for the microphones
    comes from straight ahead. The first `listen_s` of what reaches the receivers are kept.
    Receivers with a `saturation` add 24 frames to the round trip."""

    def __init__(
        self,
        paths: Sequence[ArrayLike] | None = None,
        sound: ArrayLike | None = None,
        *,
        rate_hz: int = 48_000,
        block_frames: int = 64,
        ears: int = 1,
        microphones: int = 1,
        listen_s: float = 0,
        saturation: Saturation | None = None,
    ) -> None:
        check_format(rate_hz, block_frames, ears, microphones)
        self.microphones, self.channels = microphones, ears * microphones
        self.rate_hz, self.block_frames, self.ears = rate_hz, block_frames, ears
        paths = paths or [self._modelled(kind) for kind in ("free", "phone")]
        columns = [self._by_channel(path) for path in paths]
        taps = -(-max(map(len, columns)) // HOP) * HOP
        padded = [np.pad(path, ((0, taps - len(path)), (0, 0)))[::-1].T for path in columns]
        self._paths = np.ascontiguousarray(padded)
        sound = default_sound(rate_hz) if sound is None else sound
        self._sound = self._by_channel(sound, from_ahead=True)
        self._heard = np.full((round(listen_s * rate_hz), ears), 0, np.float32)
        self._scene: dict[str, float] = {"path": 0, "sound_gain": 1, "volume": 1}
        self._saturation = saturation or Saturation()
        self.kernel: Pointer = None

    def connect(
        self, port_buffer: Pointer, microphones: list[Pointer], receivers: list[Pointer]
    ) -> None:
        settings = {
            "vector": vector_target("auto"),
            "ears": self.ears,
            "channels": self.channels,
            "taps": self._paths.shape[-1],
            "paths": ffi.from_buffer("float[]", self._paths),
            "sound": ffi.from_buffer("float[]", self._sound),
            "sound_frames": len(self._sound),
            "max_shift_frames": round(MAX_SHIFT_S * self.rate_hz),
            "saturation": self._saturation.kernel_settings(self.rate_hz, lib.OTO_SATURATION_REACH),
            "heard": ffi.from_buffer("float[]", self._heard),
            "heard_frames": len(self._heard),
            "port_buffer": port_buffer,
            "microphones": microphones,
            "receivers": receivers,
        }
        self.kernel = owned(lib.oto_earpiece_create(ffi.new("oto_earpiece_settings *", settings)))
        self._set()

    def calibration(self, device: str, fitted: bool = False) -> tuple[ChannelCalibration, ...]:
        """What a perfect meter would read, on a device of this name. The receiver is flat at the
        eardrum, or has the open ear's resonance if `fitted`: either aid then meets the feedback
        that it meets in loopback."""
        hz = (*FREQUENCIES_HZ, 48_000)
        response = Curve.of(hz, adult_reug_db(hz) * fitted)
        receiver_db_spl = FULL_SCALE_DB_SPL + float(response.at(1000))
        readings = tuple(Reading(dbfs=dbfs, db_spl=receiver_db_spl + dbfs) for dbfs in (-30, -40))
        return tuple(
            ChannelCalibration(
                device=device,
                input_channel=channel + 1,
                output_channel=ear + 1,
                mic_db_spl=FULL_SCALE_DB_SPL,
                receiver_db_spl=receiver_db_spl,
                coupler="711",
                receiver_response=response,
                receiver_readings=readings,
            )
            for channel in range(self.channels)
            for ear in range(self.ears)
        )

    def use_path(self, index: int) -> None:
        """Switch to another of the paths, as when a telephone arrives."""
        if index not in range(len(self._paths)):
            raise OtoloopError(f"There is no path {index}: the earpiece has {len(self._paths)}.")
        self._set(path=index)

    def use_sound(self, sound: ArrayLike) -> None:
        """Crossfade to another sound, which is cut or repeated to the length of the first."""
        new = np.resize(self._by_channel(sound, from_ahead=True), self._sound.shape)
        frames = (self.frames + np.arange(len(new))) % len(new)
        share = np.minimum(np.arange(len(new)) / (0.1 * self.rate_hz), 1)[:, None]
        fading = self._sound[frames] + share * (new[frames] - self._sound[frames])
        self._sound[frames] = fading

    def shift(self, frames: int, stall_ms: float = 0) -> None:
        """Make the round trip `frames` longer than at first. A stall makes the server miss its
        deadline at that moment, which is a real xrun."""
        self._set(shift_frames=frames, stall_s=stall_ms / 1000)

    def drift(self, ppm: float) -> None:
        """Let the round trip grow, as it does between two clocks."""
        self._set(drift=ppm / 1e6)

    def turn_volume(self, gain_db: float) -> None:
        """The interface's knob, which scales the path."""
        self._set(volume=from_db(gain_db))

    def scale_sound(self, gain: float) -> None:
        self._set(sound_gain=gain)

    @property
    def frames(self) -> int:
        return int(lib.oto_earpiece_frames(self.kernel))

    @property
    def heard(self) -> NDArray[np.float32]:
        """What has reached the receiver, as [frame, ear]."""
        return self._heard[: self.frames]

    def _set(self, stall_s: float = 0, **changes: float) -> None:
        self._scene |= changes
        scene = ffi.new("oto_earpiece_scene *", self._scene | {"stall_s": stall_s})
        if self.kernel and not lib.oto_earpiece_set(self.kernel, scene):
            raise OtoloopError("The software earpiece has stopped.")

    def _by_channel(self, signal: ArrayLike, from_ahead: bool = False) -> Samples:
        samples = np.asarray(signal, np.float32)
        samples = samples[:, None] if samples.ndim == 1 else samples
        widths = 1, self.ears, self.channels
        if samples.ndim != 2 or not len(samples) or samples.shape[1] not in widths:
            raise OtoloopError(f"A signal of shape {samples.shape} does not fit the earpiece.")
        if samples.shape[1] < self.channels:
            samples = np.broadcast_to(samples, (len(samples), self.ears))
            if from_ahead:
                samples = np.concatenate(
                    [*at_microphones([samples], self.microphones, self.rate_hz)]
                )
            else:
                samples = samples.repeat(self.microphones, axis=1)
        return np.array(samples, np.float32, order="C")

    def _modelled(self, kind: str) -> Samples:
        ear = [modelled_path(kind, self.rate_hz, number) for number in range(self.microphones)]
        return np.column_stack(ear * self.ears)


class SoftwareEarpiece(Acoustics):
    """A context in which a device called `earpiece` exists, on a JACK server of its own. Child
    processes see it too, through JACK_DEFAULT_SERVER."""

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            portaudio.release()
            self.server = jack.Server(self.rate_hz, self.block_frames)
            stack.callback(self.server.stop)
            self._client = client = self.server.connect(NAME)
            stack.callback(client.close)
            inputs, outputs = range(1, self.channels + 1), range(1, self.ears + 1)
            microphones = [client.port(f"microphone_{n}", is_input=False) for n in inputs]
            receivers = [client.port(f"receiver_{n}", is_input=True) for n in outputs]
            self.connect(client.port_buffer, microphones, receivers)
            client.run(ffi.addressof(lib, "oto_earpiece_process"), self.kernel)
            stack.callback(_choose_server, os.environ.get("JACK_DEFAULT_SERVER"))
            _choose_server(self.server.name)
            stack.callback(portaudio.release)
            self._closing = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._closing.close()

    def unplug(self) -> None:
        """Leave the server, which goes on running."""
        self._client.close()


def _choose_server(name: str | None) -> None:
    if name is None:
        os.environ.pop("JACK_DEFAULT_SERVER", None)
    else:
        os.environ["JACK_DEFAULT_SERVER"] = name
