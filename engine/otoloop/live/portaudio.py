"""All that touches sounddevice, including the underscored parts that attach a C callback."""

import atexit
import ctypes
import os
import sys
import threading
import time
from dataclasses import dataclass
from typing import Any

from otoloop.core.kernel import Pointer
from otoloop.errors import OtoloopError
from otoloop.live import jack
from otoloop.live.devices import Endpoint, choose
from otoloop.live.rig import Rig

COMMON_RATES_HZ = (48_000, 44_100, 96_000, 32_000, 16_000)
CLOSING_S = 0.4

# What streams that would not close may still use. It must never be freed.
abandoned: list[object] = []
_open_streams: set["Stream"] = set()


def library() -> Any:
    os.environ.setdefault("SD_ENABLE_ASIO", "1")
    try:
        import sounddevice
    except OSError:
        raise OtoloopError(
            "Live mode needs the PortAudio library. On Debian or Ubuntu:"
            " sudo apt install libportaudio2. On Fedora: sudo dnf install portaudio."
        ) from None
    if not sounddevice._initialized:
        sounddevice._initialize()
    return sounddevice


def release() -> None:
    """Let go of the hosts. PortAudio lists devices only as it starts, so the next use sees anew."""
    sounddevice = sys.modules.get("sounddevice")
    if sounddevice and sounddevice._initialized and not abandoned and not _open_streams:
        _finish(sounddevice._terminate, None)


def list_endpoints() -> list[Endpoint]:
    sounddevice = library()
    apis = [api["name"] for api in sounddevice.query_hostapis()]
    return [
        Endpoint(
            index,
            device["name"],
            apis[device["hostapi"]],
            device["max_input_channels"],
            device["max_output_channels"],
            round(device["default_samplerate"]),
        )
        for index, device in enumerate(sounddevice.query_devices())
    ]


@dataclass(frozen=True)
class Device:
    rig: Rig
    input: Endpoint
    output: Endpoint
    rate_hz: int

    @property
    def name(self) -> str:
        return " + ".join(dict.fromkeys([self.input.lasting_name, self.output.lasting_name]))

    @property
    def host_api(self) -> str:
        return self.input.host_api

    def open(
        self, callback: Pointer, state: Pointer, channels: tuple[int, int], needs: object
    ) -> "Stream":
        return Stream(self, callback, state, channels, needs)


def find_device(rig: Rig) -> Device:
    source, sink = choose(rig, list_endpoints())
    if source.rate_hz == sink.rate_hz or rig.rate_hz:
        return Device(rig, source, sink, rig.rate_hz or source.rate_hz)
    sounddevice = library()
    for rate_hz in (source.rate_hz, sink.rate_hz, *COMMON_RATES_HZ):
        extra = _host_settings(source.host_api)
        try:
            sounddevice.check_input_settings(source.index, 1, None, extra, rate_hz)
            sounddevice.check_output_settings(sink.index, 1, None, extra, rate_hz)
        except sounddevice.PortAudioError:
            continue
        return Device(rig, source, sink, rate_hz)
    raise OtoloopError(f"'{source.name}' and '{sink.name}' have no rate in common.")


class Stream:
    """A duplex stream that runs a C callback. `needs` is kept alive for as long as it may run."""

    threaded = True

    def __init__(
        self,
        device: Device,
        callback: Pointer,
        state: Pointer,
        channels: tuple[int, int],
        needs: object,
    ) -> None:
        sounddevice, rig = library(), device.rig
        self._device, self._needs = device, (state, needs)
        self._ports: jack.Client | None = None
        block_s = rig.block_frames and rig.block_frames / device.rate_hz
        try:
            self._stream = sounddevice._StreamBase(
                "duplex",
                samplerate=device.rate_hz,
                blocksize=rig.block_frames or 0,
                device=(device.input.index, device.output.index),
                channels=channels,
                dtype="float32",
                latency=rig.latency_ms / 1000 if rig.latency_ms else block_s or "low",
                extra_settings=_host_settings(device.host_api),
                callback=callback,
                userdata=state,
                dither_off=True,
            )
        except sounddevice.PortAudioError as error:
            raise self._refusal(error) from None
        # For a JACK port that states no latency, PortAudio's sum wraps round to about a day.
        self.latency_s = float(sum(each for each in self._stream.latency if 0 < each < 0.5))
        _open_streams.add(self)

    def start(self) -> None:
        sounddevice = library()
        if self._device.host_api == "ALSA":
            address = int(sounddevice._ffi.cast("uintptr_t", self._stream._ptr))
            enable = ctypes.CDLL(sounddevice._libname).PaAlsa_EnableRealtimeScheduling
            enable(ctypes.c_void_p(address), 1)
        try:
            self._stream.start()
        except sounddevice.PortAudioError as error:
            raise self._refusal(error) from None

    def wait(self, seconds: float) -> None:
        time.sleep(seconds)

    def vanished(self) -> bool:
        """When a JACK device leaves, its server goes on calling, with silence."""
        if "JACK" not in self._device.host_api:
            return False
        self._ports = self._ports or jack.Client("otoloop-watch")
        return not self._ports.has_client(self._device.input.name)

    def close(self) -> None:
        def close_all() -> None:
            self._stream.abort()
            self._stream.close()
            if self._ports:
                self._ports.close()

        if self in _open_streams:
            _open_streams.remove(self)
            _finish(close_all, self)

    def _refusal(self, error: Exception) -> OtoloopError:
        device = self._device
        return OtoloopError(
            f"Cannot open '{device.name}' at {device.rate_hz} Hz ({error.args[0]}). Close other"
            " programs that use it, or try another --rate or --host-api."
        )


def _host_settings(host_api: str) -> Any:
    if "WASAPI" in host_api:
        return library().WasapiSettings(exclusive=True)
    if host_api == "Core Audio":
        return library().CoreAudioSettings(change_device_parameters=True)
    return None


def _finish(closing: Any, needs: object) -> None:
    """Once its server has died, PortAudio's calls never return. Nothing may wait on them."""
    thread = threading.Thread(target=closing, daemon=True)
    thread.start()
    thread.join(CLOSING_S)
    if thread.is_alive():
        abandoned.append((thread, needs))
        atexit.unregister(sys.modules["sounddevice"]._exit_handler)
