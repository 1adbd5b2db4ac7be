"""The HTML report of one run."""

import json
from pathlib import PurePath

import yaml

from otoloop.files import PathLike, to_json
from otoloop.loopback.listening import LISTENING_NOTE, for_listening
from otoloop.loopback.picture import draw_run
from otoloop.loopback.result import Result
from otoloop.report import Report
from otoloop.settings import to_yaml


def write_report(result: Result, path: PathLike) -> None:
    report = Report(f"Loopback: {PurePath(result.source.name).name}")
    for text in (result.headline, *result.notes):
        report.text(text, warning=bool(result.failed) and text in result.engine_notes)
    report.table(*result.table())
    report.figure(draw_run(result), "Level, stable gain and misalignment over time")

    report.heading("Listen")
    report.text("From {:.3g} to {:.3g} s. ".format(*result.excerpt_s) + LISTENING_NOTE)
    ideal, rate_hz = result.excerpt["ideal"], result.config.rate_hz
    sounds = {"With no feedback": ideal, "As heard": result.excerpt["heard"]}
    report.players({name: for_listening(x, ideal, rate_hz) for name, x in sounds.items()}, rate_hz)

    report.heading("To repeat it")
    described = json.loads(to_json(result.describe()))
    scene = {key: described[key] for key in ("sound", "paths", "changes", "scene")}
    report.listing("Configuration", to_yaml(result.config))
    report.listing("Scene and seed", yaml.safe_dump(scene, sort_keys=False, allow_unicode=True))
    report.save(path)
