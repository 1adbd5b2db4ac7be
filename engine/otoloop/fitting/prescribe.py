"""From an audiogram or a table of targets to a configuration whose compressor meets them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from otoloop.config import Config, load_config
from otoloop.config.fitting import (
    CLOSEST_HZ,
    FREQUENCIES_HZ,
    MAX_BAND_GAIN_DB,
    TARGET_LEVELS_DB_SPL,
    Bands,
)
from otoloop.config.real_ear import Curve
from otoloop.config.steps import COMPRESSOR
from otoloop.eardrum.ear import Ear
from otoloop.eardrum.reading import read_real_ear
from otoloop.errors import OtoloopError, nearest
from otoloop.files import PathLike
from otoloop.fitting import speech
from otoloop.fitting.audibility import LOWERING, proposed_lowering
from otoloop.fitting.audiogram import Audiogram
from otoloop.fitting.layouts import Source
from otoloop.fitting.rules import RULES, Rule, max_output_db_spl
from otoloop.fitting.sources import read_source
from otoloop.fitting.targets import EarTargets, TargetTable
from otoloop.fitting.testbox import Box
from otoloop.settings import merged, validated
from otoloop.stages.compressor import design
from otoloop.stages.compressor.design import Floats
from otoloop.units import power_to_db

RULE_NAMES = (*RULES, "table")
CLIFF_DB = 14  # between two bands' gains for loud sounds
TIMES = {"attack_ms", "release_ms"}
SPEECH_CREST_DB = 9  # by which a band's level, while it carries speech, tops its long-term level
SPEECH_SEED = 1  # not the test box's own, so that `verify` hears other syllables


def fit(
    source: Source | Audiogram | TargetTable,
    rule: str | None = None,
    *,
    listener: str | None = None,
    ear: str | None = None,
    columns: Mapping[str, str] | None = None,
    no_response: float | str | None = None,
    signal: str | None = None,
    frequencies_hz: Sequence[float | str] | None = None,
    max_output_db_spl: float | None = None,
    real_ear: PathLike | None = None,
    lower_frequencies: bool = False,
    config: PathLike | Config = "default",
    overrides: Mapping[str, Any] | None = None,
) -> Config:
    """`config` with a fitting for `source`: a file, or data such as {"left": {250: 20, ...}}.
    `real_ear` is a table of the listener's own values. `lower_frequencies` adds the stage that
    `proposed_lowering` gives, if any."""
    if not isinstance(source, Audiogram | TargetTable):
        table = None if rule is None else is_table(rule)
        source = read_source(source, listener, ear, table, columns, no_response)
    rule = rule_for(source, rule)
    signal = (signal or ("speech" if rule == "table" else RULES[rule].signal)).lower()
    if signal not in ("speech", "tone"):
        raise OtoloopError(
            f"Targets cannot be for '{signal}'. {nearest(signal, ('speech', 'tone'))}"
        )
    changes = merged({}, overrides or {})
    if not isinstance(changes.get("fitting", {}), dict):
        raise OtoloopError("The fitting is made here: set only its keys, as fitting.left.ratio.")
    base = load_config(config).model_dump(mode="json", exclude_unset=True)
    base.get("forward", {}).pop("gain_db", None)  # flat gain, which the fitting replaces
    base.pop("ears", None)
    base |= {"format": 1, "fitting": {}}
    if real_ear:
        base = merged(base, {"real_ear": read_real_ear(real_ear)})
    ears = validated(Config, {"real_ear": merged(base, changes).get("real_ear", {})}).real_ear
    for side, needs in source.ears.items():
        prescription = _Prescription(needs, rule, frequencies_hz, Ear(ears.of(side)))
        own = changes.get("fitting", {}).get(side)
        times = {k: v for k, v in own.items() if k in TIMES} if isinstance(own, dict) else {}
        base["fitting"][side] = prescription.section(signal, max_output_db_spl, times)
    fitted = validated(Config, merged(base, changes))
    return _with_lowering(fitted) if lower_frequencies else fitted


def _with_lowering(config: Config) -> Config:
    """Ahead of the compressor, which then gives what was lowered the gain of its new place."""
    if not (step := proposed_lowering(config)):
        return config
    steps = [
        each.model_dump(exclude_unset=True) for each in config.stages if each.stage != LOWERING
    ]
    place = next((i for i, each in enumerate(steps) if each["stage"] == COMPRESSOR), len(steps))
    return config.updated({"stages": [*steps[:place], step, *steps[place:]]})


def is_table(rule: str) -> bool:
    return _known(rule) == "table"


def rule_for(source: Audiogram | TargetTable, rule: str | None) -> str:
    has_targets = isinstance(source, TargetTable)
    if rule is not None and is_table(rule) != has_targets:
        raise OtoloopError(f"The rule {rule} needs {'an audiogram' if has_targets else 'targets'}.")
    return _known(rule or ("table" if has_targets else "nal-rp"))


def _known(rule: str) -> str:
    for name in RULE_NAMES:
        if name.replace("-", "") == "".join(filter(str.isalnum, rule.lower())):
            return name
    if rule.lower().startswith(("dsl", "nal-nl", "nalnl")):
        raise OtoloopError(
            f"{rule} is licensed. Export its targets, and fit them with --rule table."
        )
    raise OtoloopError(f"No rule is called '{rule}'. {nearest(rule, RULE_NAMES)}")


class _Prescription:
    """One ear's gains at three input levels, in the bands that will give them."""

    def __init__(
        self,
        needs: Curve | EarTargets,
        rule_name: str,
        frequencies_hz: Sequence[float | str] | None,
        ear: Ear,
    ) -> None:
        if isinstance(needs, Curve):
            rule, given = RULES[rule_name], needs
        else:
            curves = needs.gains
            rule = Rule(TARGET_LEVELS_DB_SPL, lambda _, hz: np.array([c.at(hz) for c in curves]))
            given = curves[1]
        if rule.signal == "speech":  # a narrower band holds less of it, and would get more gain
            frequencies_hz = frequencies_hz or FREQUENCIES_HZ
        chosen = frequencies_hz or _centres(lambda hz: rule.gains_db(given, hz), given, ear)
        self.hz = np.array(validated(Bands, {"frequencies_hz": chosen}).frequencies_hz, float)
        self.levels = np.array(rule.levels_db_spl, float)
        wanted = rule.gains_db(given, self.hz)
        self.gains, self.vent = ear.sealed_gain_db(wanted, self.hz), ear.own.vent
        self.thresholds = needs.model_dump() if isinstance(needs, Curve) else None
        at_levels = [np.interp(TARGET_LEVELS_DB_SPL, self.levels, band) for band in wanted.T]
        self.targets = np.transpose(at_levels)
        if isinstance(needs, Curve):
            self.max_output = max_output_db_spl(needs, self.hz)
        elif needs.max_output:
            self.max_output = needs.max_output.at(self.hz)
        else:
            self.max_output = np.clip(85 + wanted[-1], 100, 110)

    def section(self, signal: str, max_output: float | None, times: Any) -> dict[str, Any]:
        law = compression_law(self.hz, self.levels, self.gains, np.zeros(len(self.hz)))
        if signal == "speech" and np.ptp(self.gains, axis=0).any():
            law = self._law_for_speech(times)
        rows = zip(TARGET_LEVELS_DB_SPL, self.targets, strict=True)
        return law | {
            "attack_ms": Bands().attack_ms,
            "release_ms": Bands().release_ms,
            "max_output_db_spl": _row(self.max_output) if max_output is None else max_output,
            "targets": {"signal": signal}
            | {f"gain_{level}_db": row.round(2).tolist() for level, row in rows}
            | ({"vent": self.vent} if self.vent else {}),
            "thresholds_db_hl": self.thresholds,
            "insertion_gain": True,
        }

    def _law_for_speech(self, times: Any) -> dict[str, Any]:
        """A band hears only its share of speech, and that in bursts. So the knees move down by
        that share, and what the test box still finds amiss is added to the gains."""
        grid_hz = np.arange(0, 8000, 5.0)
        power = speech.spectrum(grid_hz) ** 2
        bands = Bands(frequencies_hz=tuple(self.hz))
        rate_hz = 16_000 if self.hz[-1] <= 7200 else 48_000
        middle, half_width = design.passbands_hz(bands, rate_hz)
        heard = np.abs(np.minimum(middle, 7000)[:, None] - grid_hz) < half_width[:, None]
        shift = power_to_db(heard @ power / power.sum()) + SPEECH_CREST_DB
        gains = self.gains
        for _ in range(3):
            unlimited = (
                compression_law(self.hz, self.levels, gains, shift)
                | times
                | {"max_output_db_spl": 132}
            )
            room = {"calibration": {"mic_db_spl": 140, "receiver_db_spl": 140}, "rate_hz": rate_hz}
            box = Box(validated(Config, room | {"fitting": {"left": unlimited}}))
            measured = np.array([box.speech_gains(self.hz, x, SPEECH_SEED) for x in self.levels])
            gains = gains + self.gains - measured[..., 0]
            gains = np.clip(gains, self.gains - 6, self.gains + 6)  # never chase a limit
        return compression_law(self.hz, self.levels, gains, shift)


def _centres(gains_at: Callable[[Floats], Floats], given: Curve, ear: Ear) -> list[float]:
    """The usual eight bands, and more at given frequencies that those would miss by over 1 dB.
    A cliff gets one half way up, or the limit at its top would pull down all of its slope."""
    centres = [float(hz) for hz in FREQUENCIES_HZ]
    hz = np.union1d(given.frequencies_hz, ear.own.reug.frequencies_hz if ear.own.reug else [])

    def to_eardrum(hz: Floats) -> Floats:
        return gains_at(hz) + ear.reug_db(hz)

    while len(centres) < 12:
        room = np.abs(hz[:, None] - centres).min(axis=1) >= CLOSEST_HZ
        reached = [design.between(hz, centres, row) for row in to_eardrum(np.array(centres))]
        miss = np.abs(to_eardrum(hz) - reached).max(axis=0) * room * (hz > 250) * (hz < 6000)
        cliffs = np.abs(np.diff(gains_at(np.array(centres))[-1])) * (
            np.diff(centres) >= 2 * CLOSEST_HZ
        )
        if miss.max() > 1:
            added = hz[miss.argmax()]
        elif cliffs.max() > CLIFF_DB:
            added = np.mean(centres[cliffs.argmax() :][:2])
        else:
            break
        centres = sorted([*centres, float(added)])
    return centres


def compression_law(hz: Floats, levels: Floats, gains: Floats, shift_db: Floats) -> dict[str, Any]:
    """Knees and ratios through gains[level, band], where a band reads `shift_db` off the input."""
    soft = np.minimum(gains[0], MAX_BAND_GAIN_DB)
    slope = np.clip(1 + (gains[1] - soft) / (levels[1] - levels[0]), 0.01, 1)
    medium = soft + (slope - 1) * (levels[1] - levels[0])
    loud_slope = np.clip(1 + (gains[2] - medium) / (levels[2] - levels[1]), 0.01, 1)
    knee = np.maximum(levels[0] + shift_db, 0)
    return {
        "frequencies_hz": hz.tolist(),
        "gain_db": soft.round(2).tolist(),
        "knee_db_spl": _row(knee),
        "ratio": _row(1 / slope),
        "loud_knee_db_spl": _row(np.maximum(levels[1] + shift_db, 0)),
        "loud_ratio": _row(1 / loud_slope),
        "expansion_knee_db_spl": _row(np.clip(knee - 20, 0, 20)),
        "expansion_ratio": 2 if slope.min() < 1 else 1,  # or compression would lift hiss
    }


def _row(values: Floats) -> list[float]:
    """Rounded for the file, and only once if all bands agree."""
    row: list[float] = values.round(2).tolist()
    return row if len(set(row)) > 1 else row[:1]
