"""Results that no ledger lists, known by their contents: recordings, and those of otoloop 0.1.

Only what a person would not have written counts. A picture or a WAV file alone proves nothing.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from otoloop.outputs.ledger import Entry

OPENING_BYTES = 4096

_SIGNALS = r"(microphone|cancelled|receiver)\.wav"
_POST = r"\d+-(denoise|code|(complex-|euclidean-)?nmf|v?em)-[a-z]+\d*\.wav"
_DEMO = ("demo.png", *(f"{x}.wav" for x in ("speech", "free", "phone", "off", "nlms", "slms")))
_WRITTEN_WAV = rb"(?s)RIFF....WAVEfmt .{20}fact.{8}PEAK"  # 32-bit floats, from libsndfile
_PAGE = rb'(?s)<!doctype html>.*"generator" content="otoloop .*<title>%s</title>'

# For each kind of folder: the files that prove it, with how each opens; and its other files.
_FOLDERS: dict[str, tuple[dict[str, bytes], dict[str, bytes]]] = {
    "recording": (
        {"recording.json": rb'\{"format": \d+, .*"first_round_trip"'},
        {rf"{_SIGNALS}|{_POST}|config\.yaml|events\.jsonl": b""},
    ),
    "loopback": (
        {"summary.json": rb'\{"format": 1, "asg_db": ', "metrics.csv": b"time_s,ear,"},
        {
            f"{_SIGNALS}|{_POST}": _WRITTEN_WAV,
            r"config\.yaml": rb"format: 1\s+rate_hz: [^#]*\sguard:[^#]*\Z",
            r"loopback\.png": b"",
            r"report\.html": _PAGE % b"Loopback: .*",
        },
    ),
    "sweep": (
        {"results.csv": b"config,.*,seed,ear,gain_db,", "means.csv": b"config,.*group,runs"},
        {r"report\.html": _PAGE % b".*"},
    ),
    "demo": (dict.fromkeys(_DEMO, b""), {r"default\.wav": _WRITTEN_WAV}),
    "denoised": (dict.fromkeys(["denoised.wav", "noise.wav"], _WRITTEN_WAV), {}),
    "coded": (dict.fromkeys(["coded.wav", "residual.wav"], _WRITTEN_WAV), {}),
    "post": ({}, {_POST: _WRITTEN_WAV}),
}
_FILES = {
    "fit": rb"# Fitted by the rule \S+\. Check it with `otoloop verify`\.",
    "verify": _PAGE % b"Test box: .*",
    "nmf model": rb"(?s)PK.{28}format_version\.npy.*kind\.npy.*n\0\0\0m\0\0\0f",
    "dictionary model": rb"(?s)PK.{28}format_version\.npy.*kind\.npy.*d\0\0\0i\0\0\0c\0\0\0t",
}


def recognise(folder: Path, wanted: Iterable[str]) -> dict[str, Entry]:
    """The folder's own results, and any result among the `wanted` names, by file name."""
    found = {
        name: Entry(kind, name)
        for name in wanted
        for kind, opening in _FILES.items()
        if _opens_with(folder / name, opening)
    }
    names = [file.name for file in folder.glob("*")]
    for kind, (proof, others) in _FOLDERS.items():
        if all(_opens_with(folder / name, opening) for name, opening in proof.items()):
            members = [
                name
                for pattern, opening in others.items()
                for name in names
                if re.fullmatch(pattern, name) and _opens_with(folder / name, opening)
            ]
            found = dict.fromkeys([*proof, *members], Entry(kind, "")) | found
    return found


def _opens_with(file: Path, pattern: bytes) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return bool(re.match(pattern, stream.read(OPENING_BYTES)))
