"""How a study was run, in words."""

from importlib.metadata import version

from otoloop.loopback.figures import LISTENER
from otoloop.loopback.scene import ROUND_TRIP_MS
from otoloop.study.results import Results, Run

CAVEATS = {
    "haspi": "HASPI is version 2, for the listener's thresholds.",
    "hasqi": "HASQI is version 2, for the listener's thresholds; it gives its reference the gain"
    " of NAL-R, which favours that rule.",
    "stoi": "STOI takes no account of hearing loss.",
    "estoi": "ESTOI takes no account of hearing loss.",
}


def describe(results: Results) -> list[str]:
    runs = [run for run in results.runs if not run.outcome.error]
    if not runs:
        return []
    cases = [run.job.case for run in runs]
    counts = {
        "aid": len(results.variants),
        "listener": len(results.panel.listeners),
        "sound": len({case.sound for case in cases}),
        "feedback path": len({case.path for case in cases}),
        "seed": results.study.repeats * (results.study.repeats > 1),
    }
    factors = ", ".join(f"{n} {name}{'s' * (n > 1)}" for name, n in counts.items() if n)
    pairing = "in every combination" if results.study.pairing == "all" else "taken in rotation"
    scenes = [variant.scene for variant in results.variants]
    trips = {f"{x.round_trip} samples" if x.round_trip else f"{ROUND_TRIP_MS} ms" for x in scenes}
    noises = {"none" if x.noise_db is None else f"{x.noise_db:g} dB re the sound" for x in scenes}
    rules = sorted({variant.rule for variant in results.variants if variant.rule})
    design = (
        f"{len(runs)} closed-loop simulations of {_span(runs, 'seconds', 1)} s: {factors},"
        f" {pairing}. Every aid met the same cases. The sound reached the microphones at"
        f" {_span(runs, 'level_db_spl', 0)} dB SPL by the calibration. Round trip:"
        f" {' or '.join(sorted(trips))}. Microphone noise: {' or '.join(sorted(noises))}."
    )
    if rules:
        design += (
            f" Each listener was fitted by {' and by '.join(rules)}. The ears' mean thresholds over"
            f" 0.5, 1, 2 and 4 kHz ran from {_span(runs, 'average_db_hl', 0)} dB HL."
        )
    statistics = (
        "Tables give means, with 95% confidence intervals that allow for runs sharing a sound, a"
        " path or a listener. A bounded figure's is taken on a log or logit scale. Differences are"
        " paired, case by case, and are not corrected for multiple comparisons. A run with two ears"
        " counts once, with their mean. Gains, margins and misalignment are taken over the second"
        " half of the time for which each path lasts."
    )
    return [design, *_scoring(results, runs), statistics]


def _scoring(results: Results, runs: list[Run]) -> list[str]:
    names = [name for name, figure in LISTENER.items() if figure in results.figures]
    if not names:
        return []
    packages = dict.fromkeys("pystoi" if "stoi" in name else "pyclarity" for name in names)
    scored = sum(run.value(LISTENER[names[0]]) is not None for run in runs)
    text = (
        f"{', '.join(names).upper()}: {_span(runs, 'scored_s', 1)} s of what was heard, against the"
        f" sound that reached the aid, for the better ear, in {scored} of the runs, by"
        f" {' and '.join(f'{name} {version(name)}' for name in packages)}."
    )
    return [" ".join([text, *(CAVEATS[name] for name in names)])]


def _span(runs: list[Run], name: str, digits: int) -> str:
    values = [ear[name] or 0 for run in runs for ear in run.outcome.ears]
    return " to ".join(dict.fromkeys(f"{x:.{digits}f}" for x in (min(values), max(values))))
