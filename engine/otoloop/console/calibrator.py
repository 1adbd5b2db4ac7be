"""The steps of `otoloop calibrate`, one a request. Each opens the device, and stores its result."""

from collections.abc import Iterator
from contextlib import contextmanager

from otoloop.config import load_config
from otoloop.config.fitting import SIDES
from otoloop.config.real_ear import Curve
from otoloop.console.aid import BusyError
from otoloop.console.hardware import Hardware
from otoloop.console.uploads import uploaded
from otoloop.errors import OtoloopError
from otoloop.live.calibrating import EarCalibration, start_tone
from otoloop.live.driver import Driver
from otoloop.live.opening import open_driver
from otoloop.live.rig import Rig


class Calibrator:
    """An ear is counted from 0, in the profile's order."""

    def __init__(self, hardware: Hardware) -> None:
        self._hardware = hardware

    def read_microphone(self, ear: int, microphone: int, db_spl: float) -> None:
        if microphone >= len(self._one_ear(ear).earpieces()[0].inputs):
            raise OtoloopError(f"This ear has no microphone {microphone}, counting from 0.")
        with self._calibration(ear) as calibration:
            calibration.read_calibrator(microphone, db_spl)

    def play_tone(self, ear: int, second: bool, seconds: float) -> None:
        with self._driver(ear) as driver:
            start_tone(driver, second)
            driver.wait(seconds)

    def take_meter(self, ear: int, coupler: str, levels_db_spl: list[float]) -> None:
        with self._calibration(ear) as calibration:
            calibration.name_coupler(coupler)
            calibration.take_meter_readings(levels_db_spl)
            calibration.probe()

    def measure_response(self, ear: int, coupler: str, reference_input: int) -> None:
        from otoloop.live.receiver import measure_response

        rig = self._one_ear(ear)
        with self._hardware.probing("calibrating") as (_, _, stopping):
            response = measure_response(rig, reference_input, stopping=stopping)
        self._take_response(ear, coupler, response)

    def read_response(self, ear: int, coupler: str, content: bytes, name: str) -> None:
        from otoloop.eardrum.reading import read_response

        with uploaded(content, name) as file:
            response = read_response(file, SIDES[ear])
        self._take_response(ear, coupler, response)

    def _take_response(self, ear: int, coupler: str, response: Curve) -> None:
        with self._calibration(ear) as calibration:
            calibration.name_coupler(coupler)
            calibration.take_response(response)

    @contextmanager
    def _calibration(self, ear: int) -> Iterator[EarCalibration]:
        with self._driver(ear) as driver:
            yield (calibration := EarCalibration(driver, self._hardware.rig))
        for entry in calibration.entries:
            entry.check_echo()
        self._hardware.store(calibration.entries)

    @contextmanager
    def _driver(self, ear: int) -> Iterator[Driver]:
        rig = self._one_ear(ear)
        config = load_config("off", {"microphones": len(rig.earpieces()[0].inputs)})
        with (
            self._hardware.probing("calibrating") as (_, _, stopping),
            open_driver(rig, config, calibrated=False, stopping=stopping) as driver,
        ):
            yield driver

    def _one_ear(self, ear: int) -> Rig:
        if self._hardware.on_scene:
            raise BusyError("The simulated scene comes calibrated. Choose a device first.")
        if ear >= len(self._hardware.rig.earpieces()):
            raise OtoloopError("This rig has one ear. List the other's input and output too.")
        return self._hardware.rig.one_ear(ear)
