"""Fitting the program in use: prescribing, fine-tuning, undoing and saving."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from otoloop.config import Config
from otoloop.config.fitting import TARGET_LEVELS_DB_SPL, Fitting
from otoloop.config.model import MAIN
from otoloop.config.real_ear import Curve
from otoloop.console.aid import Aid, BusyError
from otoloop.console.folder import Folder
from otoloop.console.uploads import uploaded
from otoloop.errors import OtoloopError
from otoloop.files import write_text
from otoloop.settings import merged, to_yaml, validated

UNDO_STEPS = 200


@dataclass(frozen=True)
class _Earlier:
    config: Config
    program: str
    rule: str | None


class Fitter:
    """The fitting package is imported on first use, so that the console starts sooner."""

    def __init__(self, aid: Aid, folder: Folder, restart: Callable[[Config], None]) -> None:
        self._aid, self._folder, self._restart = aid, folder, restart
        self._earlier: deque[_Earlier] = deque(maxlen=UNDO_STEPS)
        self._rule: str | None = None
        self._mapped: tuple[Config, dict[str, dict[str, Any]]] | None = None

    def describe(self) -> dict[str, Any]:
        from otoloop.fitting.adjusting import band_gains_db
        from otoloop.fitting.rules import RULES

        fitting = self._aid.session.state.config.fitting
        ears = fitting.ears if fitting else {}
        return {
            "rules": list(RULES),
            "rule": self._rule,
            "levels_db_spl": TARGET_LEVELS_DB_SPL,
            "thresholds_db_hl": {
                side: _by_hz(bands.thresholds_db_hl)
                for side, bands in ears.items()
                if bands.thresholds_db_hl
            },
            "can_undo": bool(self._earlier),
            "ears": {
                side: {
                    "frequencies_hz": bands.frequencies_hz,
                    "gains_db": band_gains_db(bands).round(2).tolist(),
                }
                for side, bands in ears.items()
            },
        }

    def speech_maps(self) -> dict[str, dict[str, Any]]:
        """They take a while, so every page that asks about one configuration gets the same."""
        from otoloop.fitting.speech_map import speech_maps

        config = self._aid.session.state.config
        if self._mapped is None or self._mapped[0] != config:
            self._mapped = config, speech_maps(config)
        return self._mapped[1]

    def prescribe(
        self, thresholds: Mapping[str, Mapping[str, float]], rule: str | None
    ) -> list[str]:
        """Returns what `otoloop fit` would note."""
        from otoloop.fitting.prescribe import fit, rule_for
        from otoloop.fitting.sources import read_source
        from otoloop.fitting.summary import fit_notes
        from otoloop.stages.compressor.headroom import undercut_notes

        if not thresholds:
            raise OtoloopError("Enter thresholds for the left ear, the right, or both.")
        source = read_source(thresholds, table=False)
        rule = rule_for(source, rule)
        with self._undoable() as now:
            fitted = fit(source, rule, config=now.config.program(now.program))
            assert fitted.fitting
            self._use(fitted.fitting, now.program, lambda: _refitted(now.config, fitted))
            self._rule = rule
        limited = self._aid.session.state.config
        return fit_notes(fitted, source) + undercut_notes(limited, "The rig's profile sets them.")

    def adjust(
        self, side: str, frequency_hz: float, level_db_spl: float, gain_db: float, together: bool
    ) -> int:
        from otoloop.fitting.adjusting import adjusted

        session = self._aid.live()
        fitting = session.state.config.fitting
        if not (fitting and side in fitting.ears):
            raise BusyError(f"The {side} ear has no fitting yet. Prescribe one first.")
        keys = adjusted(fitting.ears[side], frequency_hz, level_db_spl, gain_db, together)
        with self._undoable():
            return session.change("fitting", {side: keys}, trusted=False)

    def undo(self) -> None:
        if not self._earlier:
            raise BusyError("There is nothing to undo.")
        earlier = self._earlier[-1]
        fitting = earlier.config.program(earlier.program).fitting
        self._use(fitting, earlier.program, lambda: earlier.config)
        self._rule = self._earlier.pop().rule

    def forget(self) -> None:
        """On another device, what was undone could bring back the scene's gain."""
        self._earlier.clear()
        self._rule = None

    def save(self, name: str | None) -> str:
        place = self._folder.new(name, "aid", ".yaml")
        config = self._aid.changed_config().updated({"format": 1})
        write_text(place, to_yaml(config, only_set=True))
        return place.name

    @contextmanager
    def _undoable(self) -> Iterator[_Earlier]:
        session = self._aid.live()
        yield (now := _Earlier(self._aid.changed_config(), session.state.program, self._rule))
        self._earlier.append(now)

    def _use(self, fitting: Fitting | None, program: str, whole: Callable[[], Config]) -> None:
        """A running engine keeps its ears, so for others, or for a first fitting, it restarts."""
        old = self._aid.live().state.programs[program].config.fitting
        glides = fitting and old and list(old.ears) == list(fitting.ears)
        if not glides:
            self._restart(whole())
        session = self._aid.live()
        if session.state.program != program:
            session.change("program", program, trusted=False)
        if fitting and glides:
            session.change("fitting", fitting.model_dump(mode="json"), trusted=False)


def _refitted(config: Config, fitted: Config) -> Config:
    """Every program gets the fitting, in place of its flat gain."""

    def unfitted(own: dict[str, Any]) -> dict[str, Any]:
        own = {key: item for key, item in merged({}, own).items() if key not in ("ears", "fitting")}
        own.get("forward", {}).pop("gain_db", None)
        return own

    fitting = fitted.model_dump(mode="json", include={"fitting"}, exclude_unset=True)
    data = unfitted(config.model_dump(mode="json", exclude_unset=True)) | fitting
    for name, own in config.programs.items():
        data["programs"][name] = unfitted(own) | ({} if own.get("like") == MAIN else fitting)
    return validated(Config, data)


def read_upload(
    content: bytes, name: str, listener: str | None, no_response: str | None
) -> dict[str, Any]:
    """The thresholds in an audiogram file. Of its name, only the suffix has any effect."""
    from otoloop.fitting.audiogram import Audiogram
    from otoloop.fitting.sources import read_source

    with uploaded(content, name) as file:
        source = read_source(file, listener, table=False, no_response=no_response)
    assert isinstance(source, Audiogram)
    ears = {side: _by_hz(curve) for side, curve in source.ears.items()}
    return {"thresholds_db_hl": ears, "understood": source.understood.replace(str(file), name)}


def _by_hz(curve: Curve) -> dict[str, float]:
    return {f"{hz:g}": db for hz, db in zip(curve.frequencies_hz, curve.values_db, strict=True)}
