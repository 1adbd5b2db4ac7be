"""Builds the page. Everything that is passed in is text, and is escaped."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from html import escape
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

import soundfile

from otoloop.files import PathLike, write_text
from otoloop.sound import Samples

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Report:
    """Add the parts in order, then `save`."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._parts: list[str] = []

    def heading(self, text: str, level: int = 2) -> None:
        self._parts.append(_tag(f"h{level}", text))

    def text(self, text: str, *, warning: bool = False) -> None:
        self._parts.append(_tag("p", text, ' class="warning"' * warning))

    def table(self, header: Sequence[object], rows: Sequence[Sequence[object]]) -> None:
        head = "".join(_tag("th", cell) for cell in header)
        body = "".join(f"<tr>{''.join(_tag('td', cell) for cell in row)}</tr>\n" for row in rows)
        self._parts.append(f'<div class="wide"><table><tr>{head}</tr>\n{body}</table></div>')

    def figure(self, figure: Figure, description: str, *, captioned: bool = False) -> None:
        for axes in figure.axes:
            axes.spines[["top", "right"]].set_visible(bool(axes.images))
        png = BytesIO()
        figure.savefig(png, format="png", dpi=120)
        self._parts.append(f'<img alt="{escape(description)}" src="{_uri("image/png", png)}">')
        self._parts += [_tag("p", description, ' class="caption"')] * captioned

    def players(self, sounds: Mapping[str, Samples], rate_hz: int | Mapping[str, int]) -> None:
        """Side by side. Starting one takes over from the one that plays, at the same moment."""
        players = []
        for label, samples in sounds.items():
            flac, rate = BytesIO(), rate_hz if isinstance(rate_hz, int) else rate_hz[label]
            soundfile.write(flac, samples.clip(-1, 1), rate, "PCM_16", format="FLAC")
            audio = f'<audio controls src="{_uri("audio/flac", flac)}"></audio>'
            players.append(f"<figure>{_tag('figcaption', label)}{audio}</figure>")
        self._parts.append(f'<div class="players">{"".join(players)}</div>')

    def listing(self, summary: str, text: str) -> None:
        """A configuration or the like, folded away under `summary`."""
        self._parts.append(f"<details>{_tag('summary', summary)}{_tag('pre', text)}</details>")

    def save(self, path: PathLike) -> None:
        page = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
        body = "\n".join(self._parts)
        html = page.substitute(title=escape(self.title), body=body, version=version("otoloop"))
        write_text(path, html)


def _tag(name: str, text: object, attributes: str = "") -> str:
    return f"<{name}{attributes}>{escape(str(text))}</{name}>"


def _uri(kind: str, content: BytesIO) -> str:
    return f"data:{kind};base64,{b64encode(content.getvalue()).decode()}"
