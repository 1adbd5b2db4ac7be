"""What is holding the sound down, in plain words."""

from dataclasses import dataclass

from otoloop.live.status import LiveStatus

NOTICED_DB = 0.5
SILENT = {
    "muted": "Nothing is played, and no probe either.",
    "aligning": "Measuring the feedback path with a quiet probe.",
    "silent": "The microphone gives only zeros, so nothing is played.",
}
REDUCTIONS = {
    "guard": "The howl guard has cut the gain.",
    "caution": "The canceller is catching up with a change in the feedback path.",
    "sustained": "The limit on the level over a minute is turning it down.",
    "limiter": "The limiter is holding peaks under the ceiling.",
}


@dataclass(frozen=True)
class Hold:
    stage: str  # a state that is silent, guard, caution, sustained, limiter, cap or recovery
    reduction_db: float | None  # in the ear where it is deepest; None for silence
    text: str


def holding(
    status: LiveStatus, peak_gains_db: list[float], muted_ears: frozenset[int]
) -> list[Hold]:
    """The deepest first. `peak_gains_db` is the most that each ear's chain is set to give."""
    if status.state in SILENT:
        return [Hold(status.state, None, SILENT[status.state])]
    deepest: dict[str, float] = {}
    ears = zip(status.ears, status.set_gains_db, status.caps_db, peak_gains_db, strict=True)
    for index, (ear, set_db, cap_db, peak_db) in enumerate(ears):
        if index in muted_ears:
            continue
        cuts = {stage: -getattr(ear, f"{stage}_db") for stage in REDUCTIONS}
        rest_db = set_db - ear.gain_db + ear.guard_db + ear.caution_db + ear.sustained_db
        cuts["cap"] = 0 if cap_db is None else min(max(peak_db - cap_db, 0), rest_db)
        cuts["recovery"] = min(rest_db - cuts["cap"], 99)
        deepest = {stage: max(db, deepest.get(stage, 0)) for stage, db in cuts.items()}
    texts = REDUCTIONS | {"cap": _why_capped(status), "recovery": "The gain is on its way up."}
    order = sorted(deepest, key=lambda stage: -deepest[stage])
    holds = [Hold(s, round(deepest[s], 1), texts[s]) for s in order if deepest[s] > NOTICED_DB]
    return [Hold("muted", None, "Only one ear is muted.")] * bool(muted_ears) + holds


def _why_capped(status: LiveStatus) -> str:
    if status.bypassed or status.canceller == "off":
        return "With no canceller, the gain is capped below where it would howl."
    if None in status.stable_gains_db:
        return "No feedback path was heard, so the gain is capped at what is surely stable."
    return "The gain is capped until the canceller has learned the feedback path."
