"""The files that `otoloop new` writes."""

import re
from pathlib import Path

from otoloop.errors import OtoloopError


def write_template(kind: str, name: str, in_c: bool) -> Path:
    stem, ending = re.subn(r"(?i)\.c$", "", name)
    if in_c and name.lower().endswith(".py"):
        raise OtoloopError(f"--c writes C, but {name} is the name of a Python file.")
    suffix = ".c" if in_c or ending else ".py"
    path = Path(re.sub(r"(?i)\.py$", "", stem) + suffix).expanduser()
    if not re.fullmatch(r"\w[\w -]*", path.stem):
        raise OtoloopError(f"'{name}' will not do as a name. Use letters, digits, - and _.")
    title = "".join(word.capitalize() for word in re.findall(r"[A-Za-z0-9]+", path.stem))
    is_free = title[:1].isalpha() and title not in _TAKEN
    text = (Path(__file__).parent / f"{kind}{suffix}.txt").read_text(encoding="utf-8")
    text = text.replace("CLASS_NAME", title if is_free else f"My{title}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text.replace("FILE_NAME", path.name))
    except FileExistsError:
        raise OtoloopError(f"{path} exists. Choose another name, or remove it first.") from None
    return path


_TAKEN = {"Stage", "Canceller", "Meter", "Parameter", "True", "False", "None"}
