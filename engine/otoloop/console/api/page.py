"""The page's own files, and the plotting library's from its installed package."""

from importlib.util import find_spec
from pathlib import Path

from fastapi import FastAPI, HTTPException
from starlette.responses import FileResponse, HTMLResponse

from otoloop.console.access import PAGE

FOLDER = Path(__file__).parents[1] / "page"
LIBRARY = "bokeh.min.js", "bokeh-api.min.js"
TYPES = {".js": "text/javascript", ".css": "text/css"}  # Windows' registry may say otherwise


def add_page(app: FastAPI, token: str) -> None:
    bokeh = find_spec("bokeh")  # to import it would take a second
    assert bokeh and bokeh.origin
    scripts = Path(bokeh.origin).parent / "server" / "static" / "js"
    own = (file for file in FOLDER.iterdir() if file.suffix in TYPES)
    files = {file.name: file for file in (*own, *(scripts / name for name in LIBRARY))}

    @app.get("/", include_in_schema=False)
    async def page() -> HTMLResponse:
        html = (FOLDER / "index.html").read_text(encoding="utf-8")
        return HTMLResponse(html.replace("$FILES", PAGE + token))

    @app.get(PAGE + "{token}/{name}", include_in_schema=False)
    async def page_file(name: str) -> FileResponse:
        if name not in files:
            raise HTTPException(404)
        return FileResponse(files[name], media_type=TYPES[files[name].suffix])
