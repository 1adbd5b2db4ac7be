"""The routes put together, and errors as replies."""

from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.params import Depends
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp

from otoloop.console.access import Access
from otoloop.console.aid import BusyError
from otoloop.console.api import calibration, comparison, control, files, fitting, page, rig, stream
from otoloop.console.api.common import Refusal
from otoloop.console.console import Console
from otoloop.console.gate import Gate
from otoloop.console.lanes import OverloadedError
from otoloop.errors import OtoloopError

ABOUT = """\
Control of a running hearing aid. Every route needs the token, as a bearer token or as `?token=`.

Two WebSockets only send: `/api/stream` gives the status and the plots' data as JSON, 20 times a
second, and `/api/sound` gives the simulated scene's output. docs/control.md describes both."""
STATUSES = {BusyError: 409, OverloadedError: 429, FileNotFoundError: 404}


def make_app(console: Console, access: Access) -> ASGIApp:
    app = FastAPI(
        title="otoloop",
        version=version("otoloop"),
        description=ABOUT,
        docs_url=None,  # those pages load their scripts from the network
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        dependencies=[Depends(HTTPBearer(auto_error=False))],  # for the description: Gate checks
        responses={"4XX": {"model": Refusal, "description": "Refused, with the reason."}},
    )
    for module in (control, fitting, comparison, rig, calibration, files):
        app.include_router(module.router(console), prefix="/api")
    stream.add_sockets(app, console)
    page.add_page(app, access.token)
    for kind in (OtoloopError, OSError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _refusal)
    return Gate(app, access)


async def _refusal(request: Request, error: Exception) -> JSONResponse:
    status, reason = STATUSES.get(type(error), 400), str(error)
    if isinstance(error, HTTPException):
        status, reason = error.status_code, f"{error.detail}."
    elif isinstance(error, RequestValidationError):
        first = error.errors()[0]
        reason = f"{'.'.join(map(str, first['loc'][1:]))}: {first['msg']}."
    return JSONResponse({"error": reason.encode(errors="replace").decode()}, status)
