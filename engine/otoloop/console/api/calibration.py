"""Calibration, step by step. Each step stops the aid."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from pydantic import AfterValidator, Field

from otoloop.console.api.common import FILE, Body, Done, act_unless_comparing
from otoloop.console.calibrator import Calibrator
from otoloop.console.console import Console
from otoloop.live.calibration import READINGS_DB_SPL

Reading = Annotated[float, Field(ge=READINGS_DB_SPL[0], le=READINGS_DB_SPL[1])]


def _confirmed(out_of_ear: bool) -> bool:
    if not out_of_ear:
        raise ValueError("take the earpiece out of the ear, and confirm it")
    return out_of_ear


class Step(Body):
    out_of_ear: Annotated[bool, AfterValidator(_confirmed)] = Field(
        description="True, to confirm that nobody wears the earpiece."
    )
    ear: int = Field(0, ge=0, le=1, description="From 0, in the profile's order.")


class OnCoupler(Step):
    coupler: Literal["2cc", "711"]


class Microphone(Step):
    microphone: int = Field(0, ge=0, description="From 0, front first.")
    db_spl: Reading = Field(description="The calibrator's level.")


class Tone(Step):
    second: bool = Field(False, description="The quieter tone.")
    seconds: float = Field(8, gt=0, le=30)


class Meter(OnCoupler):
    db_spl: Reading = Field(description="What the meter read during the first tone.")
    second_db_spl: Reading


class Reference(OnCoupler):
    reference_input: int = Field(ge=1, le=256, description="The coupler's microphone's channel.")


class Table(OnCoupler):
    name: str = Field("upload.csv", max_length=255, description="The file's, for its suffix.")
    token: str | None = Field(None, description="Unless it is sent as a bearer token.")


def router(console: Console) -> APIRouter:
    routes, steps = APIRouter(prefix="/calibration", tags=["rig"]), Calibrator(console.hardware)

    @routes.post("/microphone")
    async def calibrate_microphone(s: Microphone) -> Done:
        """A calibrator is on the microphone now."""
        await act_unless_comparing(console, steps.read_microphone, s.ear, s.microphone, s.db_spl)
        return Done()

    @routes.post("/tone")
    async def play_tone(s: Tone) -> Done:
        """Play 1 kHz into the coupler, to read the meter by. The reply comes when it ends."""
        await act_unless_comparing(console, steps.play_tone, s.ear, s.second, s.seconds)
        return Done()

    @routes.post("/receiver")
    async def calibrate_receiver(s: Meter) -> Done:
        """Store the meter's readings. The earpiece lies in the open now, for a probe."""
        levels = [s.db_spl, s.second_db_spl]
        await act_unless_comparing(console, steps.take_meter, s.ear, s.coupler, levels)
        return Done()

    @routes.post("/response")
    async def measure_response(s: Reference) -> Done:
        """Measure the receiver's response, through the coupler's microphone."""
        given = s.ear, s.coupler, s.reference_input
        await act_unless_comparing(console, steps.measure_response, *given)
        return Done()

    @routes.post("/response/file", openapi_extra={"requestBody": FILE})
    async def read_response(request: Request, s: Annotated[Table, Query()]) -> Done:
        """Or take it from a table of Hz and dB."""
        given = s.ear, s.coupler, await request.body(), s.name
        await act_unless_comparing(console, steps.read_response, *given)
        return Done()

    return routes
