"""Expands a study's `configs`, `set` and `vary` into the aids that are compared."""

import inspect
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Any
from uuid import uuid4

from otoloop.config import Config, load_config, preset_names
from otoloop.config.sources import anchored
from otoloop.core.engine import Engine
from otoloop.errors import OtoloopError
from otoloop.files import read_text
from otoloop.fitting.prescribe import fit, rule_for
from otoloop.loopback import Canceller, Scene
from otoloop.loopback.scene import ROUND_TRIP_MS
from otoloop.paths import path_file
from otoloop.settings import merged, validated
from otoloop.study.cases import Case, check_size
from otoloop.study.imports import load
from otoloop.study.listeners import Listener
from otoloop.study.settings import Aid, Study

MOST_VARIANTS = 2_000


@dataclass(frozen=True)
class Own:
    """A researcher's canceller, in a form that can be sent to another process."""

    maker: str | Callable[..., Canceller]  # FILE.py:Class, or the class itself
    source: str  # so that a run is redone when the code changes
    options: dict[str, Any]
    file: Path | None

    @property
    def name(self) -> str:
        named = getattr(self.maker, "func", self.maker)
        return str(getattr(named, "__name__", named)).rpartition(":")[2]

    def factory(self) -> Callable[[], Canceller]:
        maker = load(self.maker, self.source) if isinstance(self.maker, str) else self.maker
        return partial(maker, **self.options)


@dataclass(frozen=True)
class Variant:
    label: str
    aid: str  # the label of its entry in `configs`
    varied: dict[str, Any]
    config: Config
    scene: Scene
    own: Own | None
    rule: str | None  # that fits it to each listener
    fitting: dict[str, Any]  # settings to lay over that fitting

    def config_for(self, listener: Listener | None) -> Config:
        if not listener:
            return self.config
        if not self.rule:
            ears = len(listener.audiogram.ears)
            return self.config if self.config.fitting else self.config.updated({"ears": ears})
        return fit(listener.audiogram, self.rule, config=self.config, overrides=self.fitting)


def find_variants(study: Study, folder: Path, cases: list[Case]) -> list[Variant]:
    count = sum(prod(map(len, (study.vary | aid.vary).values())) for aid in study.configs)
    check_size(count * len(cases))
    if count > MOST_VARIANTS:
        raise OtoloopError(f"The study compares {count:,} aids; the limit is {MOST_VARIANTS:,}.")
    variants = []
    for aid in study.configs:
        grid = study.vary | aid.vary
        for values in product(*grid.values()):
            varied = dict(zip(grid, values, strict=True))
            variants.append(_variant(study, aid, varied, folder, cases[0].listener))
    label, times = Counter(variant.label for variant in variants).most_common(1)[0]
    if times > 1:
        raise OtoloopError(f"Two aids are both called '{label}'. Give each its own `name`.")
    return variants


def _variant(
    study: Study, aid: Aid, varied: dict[str, Any], folder: Path, listener: Listener | None
) -> Variant:
    keys = merged(merged(merged({"options": aid.options}, study.set), aid.set), varied)
    scene = study.model_dump(include=set(Scene.model_fields))
    scene |= {name: keys.pop(name) for name in Scene.model_fields if name in keys}
    own = _own(aid.canceller, keys.pop("options"), folder)
    rule = keys.pop("rule", aid.rule or study.rule)
    plain = own.name if own else Path(aid.config).stem
    name = aid.name or ", ".join(filter(None, [plain * (plain != "default"), aid.rule])) or plain
    label = ", ".join([name, *(f"{key.split('.')[-1]}={value}" for key, value in varied.items())])
    if own and "config" not in aid.model_fields_set:
        aid = aid.model_copy(update={"config": "off"})
    base = aid.config if aid.config.lower() in preset_names() else folder / aid.config
    try:
        rule = _rule(rule, listener)
        fitting = _fitting_keys(keys) if rule else {}
        config = load_config(base if Path(base).suffix else aid.config, _beside(keys, folder))
        checked = validated(Scene, scene)
        # Users' code is compiled, or refused, here and not in every run.
        if config.stages or config.programs or config.canceller.is_file:
            Engine(config, checked.round_trip or config.samples(ROUND_TRIP_MS))
        if scene["over_db"] is not None and "gain_db" in keys.get("forward", {}):
            raise OtoloopError("over_db and forward.gain_db both set the gain. Keep one.")
        if rule and checked.over_db is not None:
            raise OtoloopError("over_db sets a flat gain, but each listener is fitted.")
        variant = Variant(label, name, varied, config, checked, own, rule, fitting)
        variant.config_for(listener)
        return variant
    except OtoloopError as error:
        raise OtoloopError(f"{label}: {error}") from None


def _rule(rule: Any, listener: Listener | None) -> str | None:
    if str(rule).lower() == "none" and rule is not None:
        return None
    if rule and not listener:
        raise OtoloopError("A rule needs `listeners`: a file of audiograms.")
    return rule_for(listener.audiogram, rule and str(rule)) if listener else None


def _fitting_keys(keys: dict[str, Any]) -> dict[str, Any]:
    """Takes out what can be set only once there is a fitting."""
    volume = {f"forward.{key}": x for key, x in keys.get("forward", {}).items() if key == "gain_db"}
    return volume | ({"fitting": keys.pop("fitting")} if "fitting" in keys else {})


def _beside(keys: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Files are looked for beside the study, but a start path in the working folder first."""
    canceller = keys.get("canceller")
    if isinstance(canceller, dict) and path_file(str(canceller.get("start_path"))).is_file():
        canceller["start_path"] = str(Path(canceller["start_path"]).absolute())
    return anchored(keys, folder)


def _own(canceller: Any, options: Mapping[str, Any], folder: Path) -> Own | None:
    if canceller is None:
        if options:
            raise OtoloopError("`options` are for a canceller of your own, but none is given.")
        return None
    if callable(canceller):
        return Own(canceller, _source(canceller), dict(options), _file(canceller))
    file, _, name = str(canceller).rpartition(":")
    if not file.endswith(".py"):
        raise OtoloopError(f"`canceller` takes FILE.py:Class, not '{canceller}'.")
    path = (folder / file).absolute()
    return Own(f"{path}:{name}", read_text(path), dict(options), path)


def _file(maker: Any) -> Path | None:
    file = getattr(inspect.getmodule(maker), "__file__", None)
    return Path(file) if file and Path(file).is_file() else None


def _source(maker: Any) -> str:
    """Code that has no file, as in a notebook, cannot be recognised again, so is always rerun."""
    try:
        return read_text(inspect.getfile(maker)) + inspect.getsource(maker)
    except TypeError, OSError, OtoloopError:
        return f"# {maker!r} has no source file ({uuid4()})"
