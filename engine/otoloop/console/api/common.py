"""What the routes' requests and replies have in common."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import Response

from otoloop.console.console import Console
from otoloop.console.lanes import Lane
from otoloop.files import to_json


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
