"""Recordings, and the files in the console's folder."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from urllib.parse import quote
from zipfile import ZipFile

from fastapi import APIRouter
from pydantic import BaseModel
from starlette.responses import FileResponse, Response, StreamingResponse

from otoloop.console.aid import BusyError
from otoloop.console.api.common import Named, Saved, act
from otoloop.console.console import Console
from otoloop.console.folder import Entry, files_of

BINARY = "application/octet-stream"


class Listing(BaseModel):
    folder: Path
    files: list[Entry]


def router(console: Console) -> APIRouter:
    routes, aid, folder = APIRouter(tags=["files"]), console.aid, console.folder

    @routes.post("/recording/start")
    async def start_recording(request: Named) -> Saved:
        """Record the signals and every change, for `otoloop replay`."""

        def job() -> str:
            aid.live().start_recording(place := folder.new(request.name, "take"))
            return place.name

        return Saved(name=await act(console, console.work, job))

    @routes.post("/recording/stop")
    async def stop_recording() -> Saved:
        """The reply comes once the recording is whole."""
        return Saved(
            name=await act(console, console.work, lambda: aid.live().stop_recording().name)
        )

    @routes.post("/path")
    async def save_learned_path(request: Named) -> Saved:
        """Save the feedback path that the canceller has learned, as a WAV."""

        def job() -> str:
            if not aid.live().feedback_estimate().any():
                raise BusyError(
                    "The canceller is off, or has met no feedback at this gain. Measure the path."
                )
            aid.session.save_path(place := folder.new(request.name, "learned-path", ".wav"))
            return place.name

        return Saved(name=await act(console, console.work, job))

    @routes.get("/files")
    async def list_files() -> Listing:
        """Recordings, configurations, paths and logs, the newest first."""
        return Listing(folder=folder.path, files=await console.reading.run(folder.entries))

    @routes.get("/files/{name}", response_class=FileResponse)
    async def download(name: str) -> Response:
        """One of them. A recording comes as a ZIP file."""
        place, trial = folder.existing(name), console.comparison.trial
        if trial and trial.blind:
            raise BusyError("Files could give a blind comparison away. End it first.")
        if place.is_file():
            return FileResponse(place, media_type=BINARY, filename=name)
        if aid.running and aid.session.status().recording == place:
            raise BusyError("That recording is still being made. Stop it first.")
        headers = {"content-disposition": f"attachment; filename*=utf-8''{quote(name)}.zip"}
        archive = await console.analysis.run(_zipped, place)
        return StreamingResponse(_chunks(archive), headers=headers, media_type="application/zip")

    return routes


def _zipped(place: Path) -> IO[bytes]:
    archive = tempfile.TemporaryFile(dir=place.parent)  # noqa: SIM115 (`_chunks` closes it)
    with ZipFile(archive, "w") as zipped:
        for file in files_of(place):
            zipped.write(file, file.relative_to(place.parent))
    return archive


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield from iter(lambda: file.read(1 << 18), b"")
