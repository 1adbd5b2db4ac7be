"""Audiograms, prescriptions and fine-tuning."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from otoloop.config.fitting import MAX_BAND_GAIN_DB
from otoloop.console.api.common import (
    FILE,
    Applied,
    Body,
    Done,
    Named,
    Saved,
    act,
    act_unless_comparing,
    refuse_while_comparing,
)
from otoloop.console.console import Console
from otoloop.console.fitter import read_upload

Side = Literal["left", "right"]
Thresholds = Annotated[dict[str, float], Field(description="dB HL by frequency in Hz.")]


class Prescription(Body):
    left: Thresholds | None = None
    right: Thresholds | None = None
    rule: str | None = Field(None, description="One of `rules`; by default the first.")


class Adjustment(Body):
    side: Side
    frequency_hz: float = Field(description="A band's centre.")
    level_db_spl: float = Field(description="One of `levels_db_spl`.")
    gain_db: float = Field(ge=-40, le=MAX_BAND_GAIN_DB)
    together: bool = Field(False, description="Move the other two levels' gains by as much.")


class Ear(BaseModel):
    frequencies_hz: list[float]
    gains_db: list[list[float]] = Field(description="[level][band], for a tone in that band.")


class Described(BaseModel):
    rules: list[str]
    rule: str | None = Field(description="Of the last prescription made here.")
    levels_db_spl: list[float]
    thresholds_db_hl: dict[Side, Thresholds]
    can_undo: bool
    ears: dict[Side, Ear]


class Notes(BaseModel):
    notes: list[str]


class Audiogram(BaseModel):
    thresholds_db_hl: dict[Side, Thresholds]
    understood: str


def router(console: Console) -> APIRouter:
    routes, fitter = APIRouter(tags=["fitting"]), console.fitter

    @routes.get("/fitting")
    async def fitting() -> Described:
        """The gains of the program in use, and the rules that there are."""
        refuse_while_comparing(console)
        return Described(**await console.reading.run(fitter.describe))

    @routes.get("/fitting/speech-map")
    async def speech_map() -> dict[str, dict[str, Any]]:
        """By side, the speech map of the program in use, in dB SPL at the eardrum, and its SII."""
        refuse_while_comparing(console)
        return await console.analysis.run(fitter.speech_maps)

    @routes.post("/fitting/prescribe")
    async def prescribe(request: Prescription) -> Notes:
        """Fit the program in use. The first fitting, or one for other ears, restarts the aid and
        goes to every program."""
        ears = {side: ear for side, ear in request.model_dump(exclude={"rule"}).items() if ear}
        return Notes(
            notes=await act_unless_comparing(console, fitter.prescribe, ears, request.rule)
        )

    @routes.post("/fitting/gain")
    async def adjust_gain(request: Adjustment) -> Applied:
        """Set one band's gain at one input level."""
        values = request.model_dump()
        return Applied(sample=await act_unless_comparing(console, lambda: fitter.adjust(**values)))

    @routes.post("/fitting/undo")
    async def undo() -> Done:
        """Take back the last prescription or gain."""
        await act_unless_comparing(console, fitter.undo)
        return Done()

    @routes.post("/config")
    async def save_config(request: Named) -> Saved:
        """Save the configuration as it now stands, for `--config`."""
        return Saved(name=await act(console, console.work, fitter.save, request.name))

    @routes.post("/audiogram/file", openapi_extra={"requestBody": FILE})
    async def read_audiogram(
        request: Request,
        name: Annotated[str, Query(max_length=255, description="For its suffix.")] = "upload.csv",
        listener: Annotated[str | None, Query(description="If the file holds several.")] = None,
        no_response: Annotated[str | None, Query(description="A threshold, or skip.")] = None,
    ) -> Audiogram:
        """Read the thresholds from a file, as `otoloop fit` does. It changes and keeps nothing."""
        given = await request.body(), name, listener or None, no_response or None
        return Audiogram(**await console.analysis.run(read_upload, *given))

    return routes
