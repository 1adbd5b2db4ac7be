"""Run the SLMS paper's four experiments, and rewrite the tables and pictures of docs/paper.md.

    python bench/paper/reproduce.py --data DIR

DIR holds speech/*.flac, and paths/*_free.wav with a paths/*_phone.wav for each.
"""

import argparse
import re
import sys
from pathlib import Path

from otoloop.pictures import new_figure, save_figure
from otoloop.study import Results, sweep
from otoloop.study.pictures import add_legend, draw_curves
from otoloop.study.results import ALL_FIGURES

HERE = Path(__file__).parent
DOCS = HERE.parents[1] / "docs"


def markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def cell(results: Results, figure: str, label: str, group: str, baseline: str) -> str:
    """The mean, and its difference from the baseline with that difference's interval."""
    digits = ALL_FIGURES[figure].digits
    mean = results.estimate(figure, label, group)
    gain = results.estimate(figure, label, group, minus=baseline)
    assert mean and gain
    text = f"{mean.mean:.{digits}f}"
    difference = f"{gain.mean:+.{digits}f} ± {gain.half_width or 0:.{digits}f}"
    return text if label == baseline else f"{text} ({difference})"


def table(results: Results, figures: list[str], baseline: str) -> str:
    columns = [(group, figure) for group in results.study.paths for figure in figures]
    return markdown(
        ["", *(group or ALL_FIGURES[figure].label for group, figure in columns)],
        [
            [
                v.label.removeprefix("slms, "),
                *(cell(results, f, v.label, g, baseline) for g, f in columns),
            ]
            for v in results.variants
        ],
    )


def draw(results: Results, curves: list[str], name: str) -> None:
    panels = [(group, curve) for group in results.study.paths for curve in curves]
    figure = new_figure(9.5, 3)
    for axes, (group, curve) in zip(figure.subplots(1, len(panels)), panels, strict=True):
        draw_curves(axes, results, curve, group)
        axes.set_title(group, size=10)
    add_legend(figure)
    save_figure(figure, DOCS / "images" / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, default=Path("build/paper"), help="for the reports")
    parser.add_argument("--talkers", type=int, default=10, help="spread evenly over the folder")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    files = sorted(options.data.glob("speech/*.flac"))
    count = min(options.talkers, len(files))
    talkers = [f"speech/{files[i * len(files) // count].name}" for i in range(count)]

    def run(name: str, **overrides: object) -> Results:
        study, out = HERE / f"{name}.yaml", options.out / name
        results = sweep(study, out, overrides=overrides, data=options.data, jobs=options.jobs)
        if results.failures:
            sys.exit(f"{name}: {results.failures[0].outcome.error}")
        print(f"Wrote {out / 'report.html'}", file=sys.stderr)
        return results

    convergence, tracking = run("1-convergence"), run("3-tracking")
    draw(convergence, ["misalignment_db"], "paper-convergence.png")
    draw(tracking, ["misalignment_db", "asg_db"], "paper-tracking.png")
    tables = {
        1: table(convergence, ["misalignment_db"], "slms, p=2"),
        2: table(run("2-quality-over-p", sounds=talkers), ["hasqi"], "slms, p=2"),
        3: table(tracking, ["asg_db", "misalignment_db", "howl_ms"], "NLMS"),
        4: table(run("4-quality", sounds=talkers), ["hasqi"], "NLMS"),
    }
    page = (DOCS / "paper.md").read_text("utf-8")
    for number, text in tables.items():
        page = re.sub(rf"(<!-- table {number} -->\n\n)(\|.*\n)*", rf"\g<1>{text}", page)
        print(text)
    (DOCS / "paper.md").write_text(page, "utf-8")


if __name__ == "__main__":
    main()
