"""What every request passes first: the check of access, the limits on size, and a pace that only
a mute may outrun."""

import asyncio
import json
import time
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from otoloop.console.access import Access

CHANGE, UPLOAD = "/api/change", "/file"  # how the path of an upload ends
MOST_BYTES, MOST_UPLOAD_BYTES = 64 << 10, 2 << 20
BODY_S = 10
BURST_S = 0.5
HEADERS = {
    "cache-control": "no-store",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "content-security-policy": "default-src 'self'; style-src 'self' 'unsafe-inline';"
    " img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
}


class _RefusedError(Exception):
    pass


class _Pace:
    """A connection's next request waits for this one's reply, so a delay slows a flood. Requests
    pass one at a time, so that however slow the machine is, none pile up ahead of a mute."""

    def __init__(self, requests_a_second: int) -> None:
        self._gap_s, self._next = 1 / requests_a_second, 0.0
        self._turn = asyncio.Lock()

    async def wait(self) -> None:
        async with self._turn:
            now = time.monotonic()
            self._next = max(self._next, now - BURST_S) + self._gap_s
            await asyncio.sleep(max(self._next - now, 0))


class Gate:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access
        # Apart, so that neither a stranger nor a script that polls holds up a change.
        self._changes, self._others, self._refused = _Pace(200), _Pace(100), _Pace(100)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        try:
            if refusal := self._access.refusal(HTTPConnection(scope)):
                raise _RefusedError(*refusal)
            data: dict[str, Any] = {}
            if scope["type"] == "http":
                receive, data = await _read_body(scope, receive)
        except _RefusedError as error:
            await self._refused.wait()
            status, reason = error.args
            if scope["type"] == "http":
                await JSONResponse({"error": reason}, status)(scope, receive, send_with_headers)
            else:
                await send({"type": "websocket.close"})
        except ClientDisconnect:
            pass
        else:
            if scope["path"] != CHANGE:
                await self._others.wait()
            elif not (data.get("name") == "mute" and data.get("value") in (True, False)):
                await self._changes.wait()
            await self._app(scope, receive, send_with_headers)


async def _read_body(scope: Scope, receive: Receive) -> tuple[Receive, dict[str, Any]]:
    """Returns a `receive` that gives it again, as JSON unless it is an upload, and its keys."""
    is_upload = scope["path"].endswith(UPLOAD)
    most = MOST_UPLOAD_BYTES if is_upload else MOST_BYTES
    body = b""
    try:
        async with asyncio.timeout(BODY_S):
            async for chunk in Request(scope, receive).stream():
                if len(body := body + chunk) > most:
                    raise _RefusedError(413, f"This request is over the limit of {most >> 10} kB.")
    except TimeoutError:
        raise _RefusedError(408, f"This request took over {BODY_S} s to arrive.") from None
    data = {}
    if not is_upload:
        data = _parsed(body)
        body = json.dumps(data).encode()
        MutableHeaders(scope=scope)["content-type"] = "application/json"
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return waiting.pop() if waiting else await receive()

    return again, data


def _parsed(body: bytes) -> dict[str, Any]:
    """A JSON object, or the form that `webwrite` sends, whose `value` is read as JSON if it is."""
    try:
        if body.lstrip().startswith(b"{"):
            return dict(json.loads(body))
        form: dict[str, Any] = dict(parse_qsl(body.decode(), True, strict_parsing=bool(body)))
        with suppress(KeyError, ValueError):
            form["value"] = json.loads(form["value"])
        return form
    except ValueError, RecursionError:
        raise _RefusedError(400, "The request's body is not a JSON object.") from None
