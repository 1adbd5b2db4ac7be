"""The two WebSockets. They only send, and a client that falls behind just misses something."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from json import dumps

import numpy as np
from fastapi import FastAPI, WebSocket, WebSocketDisconnect

from otoloop.console.console import Console
from otoloop.console.plots import Plots
from otoloop.console.status import read_status
from otoloop.errors import OtoloopError
from otoloop.files import to_json

FRAME_S, SOUND_S = 0.05, 0.02
MOST_SOCKETS = 32
REFUSED = 1008

Messages = Callable[[], AsyncIterator[str | bytes]]


class _Frames:
    """Each frame is made once, by whichever client asks first."""

    def __init__(self, console: Console) -> None:
        self._console, self._plots = console, Plots(console.aid)
        self._due = 0.0
        self._next: asyncio.Task[str] | None = None

    async def __call__(self) -> AsyncIterator[str]:
        while True:
            if self._next is None or self._next.done():
                self._next = asyncio.create_task(self._make())
            yield await asyncio.shield(self._next)

    async def _make(self) -> str:
        self._due = max(self._due + FRAME_S, time.monotonic())
        await asyncio.sleep(self._due - time.monotonic())
        return await self._console.drawing.run(self._text)

    def _text(self) -> str:
        plots, trial = None, self._console.comparison.trial
        if not (trial and trial.blind):
            with suppress(OtoloopError):  # the aid is not running
                plots = self._plots.frame()
        return f'{{"status": {to_json(read_status(self._console))}, "plots": {dumps(plots)}}}'


def add_sockets(app: FastAPI, console: Console) -> None:
    aid, sockets = console.aid, set[WebSocket]()

    async def sound() -> AsyncIterator[bytes]:
        tap, sample = aid.tap, None
        while True:
            await asyncio.sleep(SOUND_S)
            if tap is not aid.tap:
                tap, sample = aid.tap, None
            # A real microphone would hear the browser's loudspeaker, and close a second loop.
            if aid.rig is None and (stretches := tap.since(sample)):
                sample = stretches[-1].end
                yield np.concatenate([s.receiver for s in stretches]).astype("<f4").tobytes()

    def add(path: str, messages: Messages) -> None:
        async def send(socket: WebSocket) -> None:
            with suppress(WebSocketDisconnect, RuntimeError):
                async for message in messages():
                    kind = "text" if isinstance(message, str) else "bytes"
                    await socket.send({"type": "websocket.send", kind: message})

        async def serve(socket: WebSocket) -> None:
            if len(sockets) >= MOST_SOCKETS:
                await socket.close(REFUSED)
                return
            sockets.add(socket)
            try:
                await socket.accept()
                sending = asyncio.create_task(send(socket))
                receiving = asyncio.create_task(socket.receive())
                await asyncio.wait([sending, receiving], return_when=asyncio.FIRST_COMPLETED)
                sending.cancel()
                if not receiving.cancel() and receiving.result()["type"] == "websocket.receive":
                    await socket.close(REFUSED, "This socket only sends. Use POST /api/change.")
            finally:
                sockets.remove(socket)

        app.router.add_websocket_route(path, serve)

    add("/api/stream", _Frames(console))
    add("/api/sound", sound)
