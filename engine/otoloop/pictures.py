"""One look for every picture. No window is ever opened."""

from pathlib import Path
from typing import TYPE_CHECKING

from otoloop.errors import OtoloopError
from otoloop.files import PathLike, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".svg", ".pdf", ".jpg")


def check_picture(picture: Path | None) -> Path | None:
    """Refuse a picture's name before the work, not after it."""
    if picture is not None and picture.suffix.lower() not in SUFFIXES:
        raise OtoloopError(f"{picture}: a picture's name ends in {', '.join(SUFFIXES)}.")
    return picture


def new_figure(width_in: float = 10, height_in: float = 6) -> Figure:
    from matplotlib.figure import Figure

    return Figure(figsize=(width_in, height_in), dpi=100, layout="constrained")


def literal(text: object) -> str:
    """Users' text as a label: a dollar sign would otherwise start mathematics."""
    return str(text).replace("$", r"\$")


def save_figure(figure: Figure, path: PathLike) -> None:
    from matplotlib import rc_context

    for axes in figure.axes:
        if not axes.images:
            axes.spines[["top", "right"]].set_visible(False)
    with replacing(path) as partial, rc_context({"pdf.fonttype": 42}):  # journals refuse Type 3
        figure.savefig(partial)
