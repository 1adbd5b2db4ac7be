"""`otoloop verify`: a software test box."""

from pathlib import Path
from typing import Annotated

import typer

from otoloop.cli import options
from otoloop.cli.output import print_json, print_table
from otoloop.errors import OtoloopError

app = typer.Typer()


@app.command("verify")
def verify_command(
    name_or_file: Annotated[str | None, typer.Argument(help="The same as --config.")] = None,
    config: options.Config = "default",
    settings: options.Settings = None,
    picture: options.Picture = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a self-contained report.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Measure a fitting's gain, output limit, times, distortion and delay against its targets."""
    from otoloop.config import load_config
    from otoloop.fitting import summary, verify
    from otoloop.outputs import Output
    from otoloop.settings import parse_assignments

    name, files = name_or_file or config, [file for file in (picture, report) if file]
    output = Output("verify", [report, picture], inputs=[name], overwrite=overwrite)
    loaded = load_config(name, parse_assignments(settings))
    results = verify(loaded)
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
            lines = (f"{mark}  {check}: {found}" for mark, check, found in summary.check_rows(ear))
            print("", *lines, "", sep="\n")
        for file in files:
            print(f"Wrote {file}")
    failed = [
        f"{side} {c.name}" for side, ear in results.items() for c in ear.checks if not c.passed
    ]
    if failed:
        raise OtoloopError(f"Out of tolerance: {', '.join(failed)}.")
