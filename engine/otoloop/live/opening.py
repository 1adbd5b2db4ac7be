"""From a rig to its device, or to a driver for measuring with."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from otoloop.config import Config
from otoloop.live.driver import Driver
from otoloop.live.portaudio import Device, find_device
from otoloop.live.rig import Rig
from otoloop.live.routing import route

SIMULATED = "simulated"


@contextmanager
def open_device(rig: Rig) -> Iterator[Device]:
    """The device `simulated` is a software earpiece that lasts as long as the context."""
    with ExitStack() as stack:
        if (rig.device or "").strip().lower() == SIMULATED:
            from otoloop.live.earpiece import NAME, SoftwareEarpiece

            rate_hz, block_frames = rig.rate_hz or 48_000, rig.block_frames or 64
            stack.enter_context(
                SoftwareEarpiece(rate_hz=rate_hz, block_frames=block_frames, ears=2)
            )
            rig = rig.model_copy(update={"device": NAME, "output_device": None, "host_api": "JACK"})
        yield find_device(rig)


@contextmanager
def open_driver(rig: Rig, config: Config) -> Iterator[Driver]:
    """A running driver that stays muted, and whose canceller does not adapt."""
    with open_device(rig) as device, Driver(route(config, device)) as driver:
        driver.change("brake", "hold")
        yield driver
