"""The HTML report of a verification."""

from otoloop.config import Config
from otoloop.files import PathLike
from otoloop.fitting.drawing import draw_verification
from otoloop.fitting.summary import (
    check_rows,
    eardrum_lines,
    eardrum_table,
    title,
    verification_table,
)
from otoloop.fitting.verification import EarResults
from otoloop.report import Report
from otoloop.settings import to_yaml


def write_report(config: Config, results: dict[str, EarResults], name: str, path: PathLike) -> None:
    report = Report(f"Test box: {name}")
    report.text(
        "Measured in software, with no feedback path, and with the canceller and the limit on"
        " sustained level off. Levels follow the configuration's calibration; no microphone or"
        " receiver took part, and the eardrum is simulated."
    )
    for side, ear in results.items():
        report.heading(title(side))
        report.table(["Check", "Result", "Finding"], [[b, a, c] for a, b, c in check_rows(ear)])
        for line in eardrum_lines(ear):
            report.text(line)
        report.figure(draw_verification({side: ear}), "At the eardrum, and in the test box")
        report.table(*eardrum_table(ear))
        report.table(*verification_table(side, ear))
    report.heading("To repeat it")
    report.listing("Configuration", to_yaml(config))
    report.save(path)
