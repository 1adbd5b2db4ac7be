"""What a heading, a row's name or a key says about the values that go with it."""

import re
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

from otoloop.tables import number

SIDE_WORDS = {
    **dict.fromkeys(("left", "l", "le", "lt", "as", "links", "gauche"), "left"),
    **dict.fromkeys(("right", "r", "re", "rt", "ad", "rechts", "droite"), "right"),
    **dict.fromkeys(("both", "binaural", "bilateral"), "both"),
}
KIND_WORDS = {
    **dict.fromkeys(("air", "ac"), "air"),
    **dict.fromkeys(("mpo", "max", "maximum", "ospl", "sspl"), "max_output"),
    **dict.fromkeys(("bone", "bc", "ucl", "ldl", "ull", "mcl", "aided", "retest"), "other"),
    **dict.fromkeys(("pta", "srt", "wrs", "mean", "average", "avg", "total", "ratio"), "other"),
    **dict.fromkeys(("note", "notes", "comment", "comments", "date", "age", "masking"), "other"),
}
# Columns and keys whose values are themselves labels.
ROLE_WORDS = {
    "hz": {"frequency", "frequencies", "freq", "freqs", "hz", "khz", "f", "cf", "cfs", "frequenz"},
    "label": {"ear", "side", "type", "conduction", "transducer"},
    "listener": {"id", "listener", "name", "subject", "patient", "participant", "client", "seqn"},
    "level": {"input"},
}
VALUE_WORDS = {"threshold", "thresholds", "hl", "db", "dbhl", "htl", "loss", "level", "gain"}
HIGHEST_KHZ, HIGHEST_LEVEL_DB = 20, 120

_NHANES = re.compile(r"auxu(500|\dk)([12]?)([lr])")
_NUMBER = re.compile(r"(\d+(?:[.,' ]\d{3}(?!\d)|[.,]\d+)?|[.,]\d+)\s*(k(?:hz|\d)?(?![a-z])|hz|db)?")


class Label(NamedTuple):
    listener: str | None = None
    side: str | None = None
    hz: float | None = None
    level_db: float | None = None
    kind: str | None = None
    in_spl: bool = False

    def __or__(self, other: "Label") -> "Label":
        """Both together; `other` wins where they differ, but what is set aside stays so."""
        return Label(
            other.listener or self.listener,
            other.side or self.side,
            other.hz or self.hz,
            other.level_db or self.level_db,
            self.kind if self.kind == "other" else other.kind or self.kind,
            other.in_spl or self.in_spl,
        )

    @property
    def blank(self) -> bool:
        return not (self.side or self.hz or self.level_db or self.kind)


def words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text).lower())


@lru_cache(maxsize=1024)
def label(text: str) -> Label:
    """Numbers up to 20 are kHz, and those up to 120 are input levels unless they say Hz."""
    text = normalize("NFKC", text) if (bare := number(text)) is None else f"{abs(bare):f}"
    if nhanes := _NHANES.fullmatch(text.strip().lower()):
        return label(f"{nhanes[1]} {nhanes[3]} {'retest' if nhanes[2] == '2' else ''}")
    text = re.sub(r"(?<=dB |HL |PL )re\b.*", "", text)  # "dB re 20 µPa" names no ear
    said = words(text)
    # "Right, as measured" names one, so a longer word for an ear comes first.
    sides = [SIDE_WORDS[w] for w in sorted(said, key=len, reverse=True) if w in SIDE_WORDS]
    kinds = sorted((KIND_WORDS[w] for w in said if w in KIND_WORDS), reverse=True)
    found = Label(side=next(iter(sides), None), kind=next(iter(kinds), None))
    found |= Label(in_spl="spl" in said or "dbspl" in said)
    for digits, unit in _NUMBER.findall(text.lower()):
        value = (number(digits) or 0) + (int(unit[1]) / 10 if unit[1:].isdigit() else 0)
        if unit == "db":
            found |= Label(level_db=value if found.kind != "max_output" else None)
        elif unit.startswith("k") or value <= HIGHEST_KHZ:
            found |= Label(hz=round(1000 * value, 3))
        elif unit or value > HIGHEST_LEVEL_DB:
            found |= Label(hz=value)
        elif found.kind != "max_output":  # the 90 of OSPL90
            found |= Label(level_db=value)
    return found


def role(text: str) -> str | None:
    """What a column or key of labels holds; None if it holds values, or nothing of use."""
    if not label(text).blank:
        return None
    said = set(words(text))
    return next((name for name, known in ROLE_WORDS.items() if said & known), None)


def same_name(text: str) -> str:
    """A listener's name, without the differences that retyping brings."""
    return " ".join(normalize("NFKC", text).casefold().split()).strip(" .")


def names_values(text: str) -> bool:
    return not label(text).blank or bool(VALUE_WORDS & set(words(text)))
