"""A/B comparisons."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from otoloop.console.api.common import Applied, Body, Done, act
from otoloop.console.console import Console


class Pair(Body):
    a: str = Field(description="A program's name.")
    b: str
    blind: bool = Field(False, description="Draw which is A for each trial, and hide it.")


class Side(Body):
    side: Literal["A", "B"]


class Choice(Body):
    side: Literal["A", "B", "same"]


class Results(BaseModel):
    file: Annotated[str | None, Field(description="The log, in the console's folder.")]
    trials: list[dict[str, Any]] = Field(description="Its rows.")


def router(console: Console) -> APIRouter:
    routes, comparison = APIRouter(prefix="/comparison", tags=["comparison"]), console.comparison

    @routes.get("")
    async def comparison_results() -> Results:
        """The latest comparison's choices. A blind one shows none until it ends."""
        return Results(**comparison.results())

    @routes.post("/start")
    async def start_comparison(pair: Pair) -> Done:
        """Begin the first trial, with A playing."""
        await act(console, console.changes, comparison.start, (pair.a, pair.b), pair.blind)
        return Done()

    @routes.post("/play")
    async def play_side(request: Side) -> Applied:
        """Switch to A or B."""
        return Applied(sample=await act(console, console.changes, comparison.play, request.side))

    @routes.post("/choose")
    async def choose_side(request: Choice) -> Applied:
        """Log the listener's choice, and begin the next trial."""
        return Applied(sample=await act(console, console.changes, comparison.choose, request.side))

    @routes.post("/end")
    async def end_comparison() -> Results:
        """End it, and reveal the choices."""
        await act(console, console.changes, comparison.end)
        return Results(**comparison.results())

    return routes
