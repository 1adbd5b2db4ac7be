"""Choosing, checking and calibrating a device, and starting and stopping the aid."""

from dataclasses import asdict
from pathlib import Path

from fastapi import APIRouter
from pydantic import BaseModel, Field

from otoloop.console.api.common import Body, Done, Named, Saved, act, act_unless_comparing
from otoloop.console.console import Console
from otoloop.errors import OtoloopError
from otoloop.live.doctor import Check
from otoloop.live.portaudio import list_endpoints
from otoloop.live.rig import Rig


class Choice(Body):
    """As the options of `otoloop live`. No limit and no calibration can be given."""

    device: str | None = Field(description="Null for the simulated scene.")
    output_device: str | None = None
    host_api: str | None = None
    rate_hz: int | None = None
    block_frames: int | None = None
    input_channels: str | list[int] | None = None
    output_channels: str | list[int] | None = None


class Ear(BaseModel):
    inputs: list[int]
    output: int


class Chosen(BaseModel):
    on_scene: bool
    rig: Rig
    earpieces: list[Ear] = Field(description="Left first.")
    in_doubt: list[int] = Field(description="Inputs whose one reading needs a second.")
    profile: Path | None = Field(description="Where calibrations made here are stored.")


class Listed(BaseModel):
    name: str
    host_api: str
    inputs: int
    outputs: int


class Devices(BaseModel):
    devices: list[Listed]
    why_none: str | None = Field(None, description="If PortAudio cannot be used.")


class Checks(BaseModel):
    checks: list[Check]


class Measured(Saved):
    round_trip_ms: float
    stable_gain_db: list[float] = Field(description="By microphone.")
    snr_db: list[float]


def router(console: Console) -> APIRouter:
    routes, hardware = APIRouter(prefix="/rig", tags=["rig"]), console.hardware

    @routes.get("")
    async def rig() -> Chosen:
        """The chosen device's profile, with its limits and calibration."""
        rig = hardware.rig
        return Chosen(
            on_scene=hardware.on_scene,
            rig=rig,
            earpieces=[Ear(**each._asdict()) for each in rig.earpieces()],
            in_doubt=[entry.input_channel for entry in rig.calibration if entry.mic_in_doubt],
            profile=hardware.profile,
        )

    @routes.get("/devices")
    async def devices() -> Devices:
        """The sound devices."""
        try:
            found = await console.reading.run(list_endpoints)
        except OtoloopError as error:
            return Devices(devices=[], why_none=str(error))
        return Devices(devices=[Listed(**asdict(e)) for e in found if not e.follows_the_system])

    @routes.post("/choose")
    async def choose_device(choice: Choice) -> Done:
        """Stop the aid, and choose a device. The configuration goes back to the command line's."""

        def job() -> None:
            hardware.choose(None if choice.device is None else choice.model_dump())
            console.fitter.forget()

        await act_unless_comparing(console, job)
        return Done()

    @routes.post("/start")
    async def start() -> Done:
        """Start the aid on the chosen device. The reply comes once the loop has been measured."""
        await act(console, console.work, hardware.start)
        return Done()

    @routes.post("/stop")
    async def stop() -> Done:
        """Fade out, and free the device."""
        await act_unless_comparing(console, console.aid.stop)
        return Done()

    @routes.post("/check")
    async def check() -> Checks:
        """Stop the aid, and check the device as `otoloop doctor` does."""
        return Checks(checks=await act_unless_comparing(console, hardware.check))

    @routes.post("/measure")
    async def measure_path(request: Named) -> Measured:
        """Stop the aid, and measure the feedback path as `otoloop measure` does."""
        return Measured(**await act_unless_comparing(console, hardware.measure, request.name))

    return routes
