"""The status, changes, and the scene."""

import asyncio
from dataclasses import replace
from typing import Any

from fastapi import APIRouter
from pydantic import Field
from starlette.responses import Response

from otoloop.console import scene
from otoloop.console.aid import BusyError
from otoloop.console.api.common import Applied, Body, act, reply
from otoloop.console.console import Console
from otoloop.console.status import ConsoleStatus, read_status
from otoloop.live.changes import NAMES

POLL_S, MUTE_REPLY_S = 0.002, 2


class Change(Body):
    name: str = Field(description=f"{', '.join(NAMES)}, or STAGE.PARAMETER.")
    value: Any
    ear: int | None = Field(None, description="From 0, left first; by default every ear.")


class SceneChange(Body):
    sound: str | None = Field(None, description=", ".join(scene.SOUNDS))
    level_db_spl: float | None = Field(None, ge=scene.SOFTEST_DB_SPL, le=scene.LOUDEST_DB_SPL)
    telephone: bool | None = None


def router(console: Console) -> APIRouter:
    routes, aid = APIRouter(tags=["control"]), console.aid

    @routes.get("/status", response_model=ConsoleStatus)
    async def status() -> Response:
        """The whole state."""
        return reply(read_status(console))

    @routes.post("/change")
    async def change(request: Change) -> Applied:
        """Change one thing. The reply comes once the engine has applied it. A mute overtakes all
        other requests, and its sample is null if no aid is running."""
        if request.name != "mute":
            return Applied(sample=await act(console, console.changes, apply, request))
        sent = aid.mute(request.value, request.ear)
        for _ in range(round(MUTE_REPLY_S / POLL_S)):
            if sent is None or sent.sample is not None:
                break
            await asyncio.sleep(POLL_S)
        return Applied(sample=sent and sent.sample)

    def apply(request: Change) -> int:
        if request.name == "program" and console.comparison.trial:
            raise BusyError("A comparison is choosing the program. End it first.")
        return aid.live().change(request.name, request.value, request.ear, trusted=False)

    @routes.post("/scene")
    async def change_scene(request: SceneChange) -> scene.Setting:
        """Change the simulated scene. What is left out stays."""

        def job() -> scene.Setting:
            if aid.live() and aid.rig:
                raise BusyError("The aid runs on a device, so there is no scene.")
            aid.scene.change(replace(aid.scene.setting, **request.model_dump(exclude_none=True)))
            return aid.scene.setting

        setting: scene.Setting = await act(console, console.work, job)
        return setting

    return routes
