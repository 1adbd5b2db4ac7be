"""Writes a calibration into a rig profile, and keeps the rest of the file as it was typed."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from otoloop.files import read_text, write_text
from otoloop.live.calibration import ChannelCalibration
from otoloop.live.rig import Earpiece, Rig, load_rig
from otoloop.settings import parse_yaml, validated


def store_calibration(file: Path, rig: Rig, entries: Sequence[ChannelCalibration]) -> Rig:
    """`entries` are one ear's, front first, and their channels become an ear of the profile. A
    missing profile is made from `rig`. Returns the profile as it now stands."""
    if file.exists():
        text, stored = read_text(file), load_rig(file.resolve())
    else:
        text, stored = _to_yaml({"format": 1} | _plain(rig)), rig
    earpiece = Earpiece(tuple(e.input_channel for e in entries), entries[0].output_channel)
    if earpieces := _layout_with(earpiece, stored):
        one_each = all(len(each.inputs) == 1 for each in earpieces)
        inputs = [each.inputs[0] if one_each else list(each.inputs) for each in earpieces]
        text = _with_key(text, "input_channels", inputs)
        text = _with_key(text, "output_channels", [each.output for each in earpieces])
    places = {entry.place for entry in entries}
    kept = [entry for entry in stored.calibration if entry.place not in places]
    text = _with_key(text, "calibration", [_plain(entry) for entry in (*kept, *entries)])
    profile = validated(Rig, parse_yaml(text, file), file)
    write_text(file, text)
    return profile


def _layout_with(new: Earpiece, rig: Rig) -> list[Earpiece] | None:
    """None if the profile's channels can stay. An added ear is placed by its output's number."""
    own = rig.earpieces()
    if any(each.output == new.output and {*new.inputs} <= {*each.inputs} for each in own):
        return None
    own = [each for each in own if each.output == new.output or not {*each.inputs} & {*new.inputs}]
    if any(each.output == new.output for each in own):
        return [new if each.output == new.output else each for each in own]
    calibrated = {entry.output_channel for entry in rig.calibration}
    others = [each for each in own if each.output in calibrated]
    return sorted([*others, new], key=lambda each: each.output) if len(others) < 2 else None


def _with_key(text: str, key: str, value: object) -> str:
    """A key's value runs on over indented lines, list items, and comments among them."""
    lines = _to_yaml({key: value})
    old = rf"(?m)^{key}\s*:.*\n(?:(?:(?:#.*|\s*)\n)*[ \t-]+\S.*\n)*"
    text, count = re.subn(old, lambda _: lines, text.rstrip() + "\n")
    return text if count else text + lines


def _plain(settings: Rig | ChannelCalibration) -> dict[str, Any]:
    if isinstance(settings, Rig):
        return settings.model_dump(mode="json", exclude_defaults=True)
    return {k: v for k, v in settings.model_dump(mode="json").items() if v not in (None, [])}


def _to_yaml(data: dict[str, Any]) -> str:
    """A key a line, with the innermost lists and sections on one line each."""
    return "".join(
        yaml.safe_dump(
            {key: value},
            sort_keys=False,
            allow_unicode=True,
            default_flow_style=None if isinstance(value, list) else False,
        )
        for key, value in data.items()
    )
