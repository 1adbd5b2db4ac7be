"""From a rig to its device, or to a driver for measuring with."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from threading import Event

from otoloop.config import Config
from otoloop.live.driver import Driver
from otoloop.live.portaudio import Device, find_device
from otoloop.live.rig import MOST_MICROPHONES, Rig
from otoloop.live.routing import route

SIMULATED = "simulated"


@contextmanager
def open_device(rig: Rig | Device, config: Config) -> Iterator[Device]:
    """The device `simulated` is a calibrated software earpiece that lasts as long as the context.
    It has two ears, and the microphones that the configuration and the rig call for."""
    if not isinstance(rig, Rig):
        yield rig
        return
    with ExitStack() as stack:
        if (rig.device or "").strip().lower() == SIMULATED:
            from otoloop.live.earpiece import NAME, SoftwareEarpiece

            inputs = rig.ear_inputs(config.microphones)
            microphones = max(*map(len, inputs), (max(map(max, inputs)) + 1) // 2)
            earpiece = SoftwareEarpiece(
                rate_hz=rig.rate_hz or 48_000,
                block_frames=rig.block_frames or 64,
                ears=2,
                microphones=min(microphones, MOST_MICROPHONES),
            )
            stack.enter_context(earpiece)
            own = tuple(entry for entry in rig.calibration if entry.device == NAME)
            place = {"device": NAME, "output_device": None, "host_api": "JACK"}
            own = own or earpiece.calibration(NAME, config.fitted)
            rig = rig.model_copy(update=place | {"calibration": own})
        yield find_device(rig)


@contextmanager
def open_driver(
    rig: Rig | Device, config: Config, *, calibrated: bool = True, stopping: Event | None = None
) -> Iterator[Driver]:
    """A running driver that stays muted, and whose canceller does not adapt."""
    with open_device(rig, config) as device:
        if not calibrated:
            device = replace(device, rig=device.rig.model_copy(update={"calibration": ()}))
        with Driver(route(config, device), stopping=stopping) as driver:
            driver.change("brake", "hold")
            yield driver
