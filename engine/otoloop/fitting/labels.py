"""The grammar of headings, keys and row names. A word outside it is never passed over."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

from otoloop.tables import number

Label = frozenset[str | float]  # tags of GRAMMAR, frequencies in Hz, and input levels in dB SPL

GRAMMAR = {
    "no_response": r"n[./]?r|no\W?resp\w*|not heard",
    "": r"as measured|re (\d+ ?[μu]pa|ansi|iso)[^)]*|no (status|condition|d ?bweighting)|normal"
    "|un(named|known|masked)|soft|medium|moderate|loud"
    "|[xo]|at|in|of|for|the|tested|pure|tones?|points?|stimulus|audiograms?|audiometry|data|results?",
    "air": r"air|ac|(un|no[nt].?)aided|inserts?|(head|ear)?phones?|supra.?aural|(tdh|er).?[34]\w",
    "left": "left|l|le|lt|as|os|links|gauche",
    "right": "right|r|re|rt|ad|od|rechts|droite",
    "both": "both|binaural|bilateral",
    "other": "bone|bc|[um]cl|[lu][dl]l|discomfort|(un)?comfortable|aided|(free|sound).?field"
    "|with (hearing )?aids?",
    "summary": "pta|srt|wrs|mean|average|avg|total|ratio|retest|masking|did not test",
    "max_output": r"mpo|[os]spl ?(90)?|max(imum)?( power)?( output)?",
    "spl": "(db)?spl|sound pressure",
    "gain": "(insertion )?gains?|g|reig|targets?",
    "foreign": r"db\W*(a|sl|fs|[ne] ?hl)|abs|csl|rea[rg]|coupler",
    "masked": "masked",
    "status": "status",
    "response": "response|heard",
    "frequency": "frequenc(y|ies)|freqs?|k?hz|f|cfs?|frequenz|fréquence",
    "label": "ears?|side|type|test|conduct(ion|or)|transducer|signal output|units?|input",
    "listener": "id|(listener|subject|patient|participant|client)s?|person|(sur)?name|seqn",
    "level": "levels?",
    "value": "thresholds?|thr|t|htl|hearing|loss|values?",
    "db": "db|hl|dbhl",
    "note": "notes?|comments?|remarks?|description|title|site|source|meta(data)?",
    "harmless": "ignore|date|dob|birth|time|age|sex|gender|tester|examiner|audiologist|audiometer"
    "|clinic|group|city|country|e.?mail|tinnitus|index|row|version",
}
SIDES, ASIDE = frozenset({"left", "right", "both"}), frozenset({"other", "summary"})
HIGHEST_KHZ, HIGHEST_LEVEL_DB = 20, 120

_TOKEN = re.compile(
    "|".join(rf"(?P<{tag or '_'}>(?:{words})(?![^\W\d]))" for tag, words in GRAMMAR.items())
    + r"|(?P<digits>(?:\d+(?:[.,' ]\d{3}(?!\d)|[.,]\d+)?|(?<!\w)[.,]\d+))"
    + r" ?(?P<unit>(?:k(?:hz|\d)?|hz|db)(?![a-z]))?|(?P<unknown>[^\W\d]+)"
)


class Column(NamedTuple):
    """A heading or key, and what its cells are."""

    name: str
    role: str
    label: Label = frozenset()


Columns = Callable[[str], Column]  # what a heading or key means, by the user's word if given


class Record(NamedTuple):
    """A row of a table, or what stands for one."""

    columns: Sequence[Column]
    cells: Sequence[str]
    where: str
    row: int = 0  # its number, if it holds a whole listener


@lru_cache(maxsize=4096)
def label(text: str) -> Label:
    """Numbers up to 20 are kHz, and those up to 120 are input levels."""
    text = normalize("NFKC", text) if (bare := number(text)) is None else f"{bare:g}"
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|_", " ", text).lower()
    return frozenset(map(_meaning, _TOKEN.finditer(text))) - {"_"}


def _meaning(token: re.Match[str]) -> str | float:
    if not token["digits"]:
        return token.lastgroup or ""
    value, unit = number(token["digits"]) or 0, token["unit"] or ""
    if unit.startswith("k") or (value <= HIGHEST_KHZ and unit != "db"):
        value = round(1000 * value + (100 * int(unit[1]) if unit[1:].isdigit() else 0), 3)
    is_level = value <= HIGHEST_LEVEL_DB
    is_odd = value % 1 or not 0 < value <= 20_000 or (unit and is_level != (unit == "db"))
    return "unknown" if is_odd or re.fullmatch(r"0\d\d?", token["digits"]) else value


def frequencies(said: Label) -> list[float]:
    return [x for x in said if not isinstance(x, str) and x > HIGHEST_LEVEL_DB]


def levels(said: Label) -> list[float]:
    return [x for x in said if not isinstance(x, str) and x <= HIGHEST_LEVEL_DB]


def column(name: str, meaning: str | None = None) -> Column:
    """The first rule that fits gives the role."""
    said = label(name if meaning is None else meaning)
    placed = said & SIDES or frequencies(said) or levels(said)
    roles = {
        **{tag: tag in said for tag in ("note", "harmless", "listener")},
        "aside": said & ASIDE,
        "unknown": "unknown" in said,
        "flag": said & {"status", "response", "no_response"} or said == {"masked"},
        "frequency": "frequency" in said and not frequencies(said),
        "label": "label" in said and not placed and not said & {"value", "air"},
        "level": "level" in said and not placed and not said & {"value", "gain"},
        "value": said,
    }
    return Column(name, next(filter(roles.get, roles), "unknown"), said)


def same_name(text: str) -> str:
    """A name, without the differences that retyping or a spreadsheet brings."""
    text = " ".join(normalize("NFKC", text).casefold().split())
    return re.sub(r"^(\d+)\.0+$", r"\1", text).strip(" .")
