"""`otoloop verify`: a software test box."""

from pathlib import Path
from typing import Annotated

import typer

from otoloop.cli import options
from otoloop.cli.output import print_json, print_table
from otoloop.cli.score_options import Scoring
from otoloop.errors import OtoloopError

app = typer.Typer()


@app.command("verify")
def verify_command(
    name_or_file: Annotated[str | None, typer.Argument(help="The same as --config.")] = None,
    config: options.Config = "default",
    settings: options.Settings = None,
    audiogram: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Thresholds for the speech map, if the fitting has none."
        ),
    ] = None,
    listener: Annotated[
        str | None, typer.Option(metavar="ID", help="Which one, if the audiogram holds several.")
    ] = None,
    no_response: Annotated[
        str | None,
        typer.Option(metavar="DB_HL|skip", help="The threshold where there was no response."),
    ] = None,
    picture: options.Picture = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a self-contained report.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Measure a fitting in a test box and at the eardrum: gain, limits, speech map and SII."""
    from otoloop.config import load_config
    from otoloop.config.real_ear import Curve
    from otoloop.fitting import summary, verify
    from otoloop.outputs import Output
    from otoloop.settings import parse_assignments

    name, files = name_or_file or config, [file for file in (picture, report) if file]
    output = Output("verify", [report, picture], inputs=[name, audiogram], overwrite=overwrite)
    loaded = load_config(name, parse_assignments(settings))
    given = Scoring(None, audiogram, listener, no_response).thresholds() or {}
    if given and (missing := [side for side in loaded.sides if side not in given]):
        raise OtoloopError(f"The aid has a {missing[0]} ear, but the audiogram has none.")
    results = verify(loaded, {side: Curve.of([*x], [*x.values()]) for side, x in given.items()})
    with output:
        if picture:
            from otoloop.fitting.drawing import draw_verification
            from otoloop.pictures import save_figure

            save_figure(draw_verification(results), output.draft(picture))
        if report:
            from otoloop.fitting.report import write_report

            write_report(loaded, results, Path(name).name, output.draft(report))

    if as_json:
        print_json(summary.describe_verification(results) | {"files": files})
    else:
        for side, ear in results.items():
            print_table(*summary.verification_table(side, ear))
            print()
            print_table(*summary.eardrum_table(ear))
            lines = (f"{mark}  {check}: {found}" for mark, check, found in summary.check_rows(ear))
            print("", *summary.eardrum_lines(ear), "", *lines, "", sep="\n")
        for file in files:
            print(f"Wrote {file}")
    failed = [
        f"{side} {c.name}" for side, ear in results.items() for c in ear.checks if not c.passed
    ]
    if failed:
        raise OtoloopError(f"Out of tolerance: {', '.join(failed)}.")
