"""All that touches sounddevice, including the underscored parts that attach a C callback."""

import atexit
import ctypes
import os
import sys
import time
from dataclasses import dataclass
from typing import Any

from otoloop.core.kernel import Pointer
from otoloop.errors import OtoloopError
from otoloop.live import jack
from otoloop.live.devices import COMMON_RATES_HZ, Endpoint, buffering, choose, rates_to_try
from otoloop.live.portaudio_thread import abandoned, call, finish, quietly
from otoloop.live.rig import Rig

__all__ = ["Device", "Stream", "abandoned", "find_device", "list_endpoints", "release"]

_open_streams: set[Stream] = set()


def _library() -> Any:
    """Only for PortAudio's thread, since importing sounddevice starts PortAudio."""
    os.environ.setdefault("SD_ENABLE_ASIO", "1")
    try:
        import sounddevice
    except OSError:
        raise OtoloopError(
            "Live mode needs the PortAudio library. On Debian or Ubuntu:"
            " sudo apt install libportaudio2. On Fedora: sudo dnf install portaudio."
        ) from None
    atexit.unregister(sounddevice._exit_handler)
    atexit.unregister(release)
    atexit.register(release)
    if not sounddevice._initialized:
        sounddevice._initialize()
    return sounddevice


def release() -> None:
    """Let go of the hosts. PortAudio lists devices only as it starts, so the next use sees anew."""
    sounddevice = sys.modules.get("sounddevice")

    def terminate() -> None:
        # PortAudio joins any JACK server as it starts, and aborts if it cannot leave it again.
        if not any("JACK" in e.host_api for e in _endpoints()) or jack.answers():
            _library()._terminate()

    if sounddevice and sounddevice._initialized and not abandoned and not _open_streams:
        finish(terminate)


def list_endpoints() -> list[Endpoint]:
    return call(_endpoints)


def _endpoints() -> list[Endpoint]:
    sounddevice = _library()
    apis = [api["name"] for api in sounddevice.query_hostapis()]
    return [
        Endpoint(
            index,
            device["name"],
            apis[device["hostapi"]],
            device["max_input_channels"],
            device["max_output_channels"],
            round(device["default_samplerate"]),
            max(device["default_low_input_latency"], device["default_low_output_latency"]),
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
    ) -> Stream:
        return call(lambda: Stream(self, callback, state, channels, needs))


def find_device(rig: Rig) -> Device:
    source, sink = choose(rig, list_endpoints())

    def takes(rate_hz: int) -> bool:
        return call(lambda: _takes(source, sink, rate_hz))

    wanted = rates_to_try(rig, source, sink)
    rate_hz = next(filter(takes, wanted), None)
    device = Device(rig, source, sink, rate_hz or wanted[0])
    if rate_hz:
        return device
    usable = sorted(filter(takes, {source.rate_hz, sink.rate_hz, *COMMON_RATES_HZ}))
    if usable:
        raise OtoloopError(
            f"'{device.name}' cannot run at {rig.rate_hz} Hz. It takes"
            f" {', '.join(map(str, usable))} Hz: give one as --rate. The engine keeps its own rate."
        )
    if source != sink and source.rate_hz != sink.rate_hz:
        raise OtoloopError(f"'{source.name}' and '{sink.name}' have no rate in common.")
    return device  # it may be busy, which opening it will say


def _takes(source: Endpoint, sink: Endpoint, rate_hz: int) -> bool:
    sounddevice, extra = _library(), _host_settings(source.host_api)
    try:
        with quietly():
            inputs, outputs = min(source.inputs, 2), min(sink.outputs, 2)
            sounddevice.check_input_settings(source.index, inputs, None, extra, rate_hz)
            sounddevice.check_output_settings(sink.index, outputs, None, extra, rate_hz)
    except sounddevice.PortAudioError:
        return False
    return True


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
        sounddevice = _library()
        self._device, self._needs = device, (state, needs)
        self._ports: jack.Client | None = None
        for block_frames, latency_s in buffering(device.rig, device.output, device.rate_hz):
            try:
                with quietly():
                    self._stream = sounddevice._StreamBase(
                        "duplex",
                        samplerate=device.rate_hz,
                        blocksize=block_frames or 0,
                        device=(device.input.index, device.output.index),
                        channels=channels,
                        dtype="float32",
                        latency=latency_s or "low",
                        extra_settings=_host_settings(device.host_api),
                        callback=callback,
                        userdata=state,
                        dither_off=True,
                    )
                break
            except sounddevice.PortAudioError as error:
                refusal = self._refusal(error)
        else:
            raise refusal
        # For a JACK port that states no latency, PortAudio's sum wraps round to about a day.
        inward_s, outward_s = (each if 0 < each < 0.5 else 0.0 for each in self._stream.latency)
        self.latency_s = float(inward_s + outward_s)
        self.slack_s = float(outward_s)  # a callback any later finds the output's buffer empty
        _open_streams.add(self)

    def start(self) -> None:
        call(self._start)

    def wait(self, seconds: float) -> None:
        time.sleep(seconds)

    def vanished(self) -> bool:
        """When a JACK device leaves, its server goes on calling, with silence."""
        if "JACK" not in self._device.host_api:
            return False
        self._ports = self._ports or jack.Client("otoloop-watch")
        return not self._ports.has_client(self._device.input.name)

    def close(self) -> None:
        if self in _open_streams:
            _open_streams.remove(self)
            finish(self._close)

    def _start(self) -> None:
        sounddevice = _library()
        if self._device.host_api == "ALSA":
            address = int(sounddevice._ffi.cast("uintptr_t", self._stream._ptr))
            enable = ctypes.CDLL(sounddevice._libname).PaAlsa_EnableRealtimeScheduling
            enable(ctypes.c_void_p(address), 1)
        try:
            with quietly():
                self._stream.start()
        except sounddevice.PortAudioError as error:
            raise self._refusal(error) from None

    def _close(self) -> None:
        self._stream.abort()
        self._stream.close()
        if self._ports:
            self._ports.close()

    def _refusal(self, error: Exception) -> OtoloopError:
        device, cause = self._device, error.args[0].partition(": ")[2]
        return OtoloopError(
            f"Cannot open '{device.name}' at {device.rate_hz} Hz ({cause}). Close other programs"
            " that use it, or try another --rate, --block or --host-api."
        )


def _host_settings(host_api: str) -> Any:
    if "WASAPI" in host_api:
        return _library().WasapiSettings(exclusive=True)
    if host_api == "Core Audio":
        return _library().CoreAudioSettings(change_device_parameters=True)
    return None
