"""What the routes' requests and replies have in common."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import Response

from otoloop.console.aid import BusyError
from otoloop.console.console import Console
from otoloop.console.gate import MOST_UPLOAD_BYTES
from otoloop.console.lanes import Lane
from otoloop.files import to_json

FILE = {"content": {"application/octet-stream": {"schema": {"maxLength": MOST_UPLOAD_BYTES}}}}


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Named(Body):
    name: str | None = Field(None, description="In the console's folder; by default, numbered.")


class Refusal(BaseModel):
    error: str


class Applied(BaseModel):
    sample: int | None = Field(
        description="At which the engine applied it, counted from its start."
    )


class Saved(BaseModel):
    name: str = Field(description="In the console's folder.")


class Done(BaseModel):
    pass


def reply(data: object) -> Response:
    return Response(to_json(data), media_type="application/json")


async def act(console: Console, lane: Lane, job: Callable[..., Any], *arguments: Any) -> Any:
    """Run a job that changes something, and let every page know."""
    try:
        return await lane.run(job, *arguments)
    finally:
        console.revision += 1


def refuse_while_comparing(console: Console) -> None:
    if console.comparison.trial:
        raise BusyError("A comparison is under way. End it first.")


async def act_unless_comparing(console: Console, job: Callable[..., Any], *arguments: Any) -> Any:
    """For slow work that would spoil a comparison."""
    refuse_while_comparing(console)
    return await act(console, console.work, job, *arguments)
