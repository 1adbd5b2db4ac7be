"""The command that scores separated or denoised sounds."""

from pathlib import Path
from typing import Annotated

import typer

from otoloop.cli.options import Json, Overwrite, Picture, grouped
from otoloop.cli.output import print_json, print_table, progress_bar
from otoloop.cli.score_options import Scoring

app = typer.Typer()

COLUMNS = {"sdr_db": "SDR", "sir_db": "SIR", "sar_db": "SAR", "si_sdr_db": "SI-SDR"}


@app.command()
@grouped
def evaluate(
    *,
    reference: Annotated[
        list[Path], typer.Option(metavar="FILE", help="A true source; repeat for each.")
    ],
    estimate: Annotated[
        list[Path], typer.Option(metavar="FILE", help="An estimate; repeat for each.")
    ],
    permute: Annotated[
        bool, typer.Option("--match/--in-order", help="Pair the files by best SIR, or as given.")
    ] = True,
    hasqi: Annotated[
        bool | None, typer.Option(help="Add HASQI, which is slow. By default, if installed.")
    ] = None,
    scoring: Scoring,
    db_spl: Annotated[
        float | None,
        typer.Option("--db-spl", metavar="DB", help="The reference's level; 65 by default."),
    ] = None,
    full_scale_db_spl: Annotated[
        float | None,
        typer.Option(metavar="DB", help="The level of an estimate of RMS 1, if on its own scale."),
    ] = None,
    picture: Picture = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Score estimates against references: SDR, SIR, SAR, SI-SDR, HASPI, HASQI, STOI and ESTOI."""
    from otoloop import offline
    from otoloop.metrics.scores import SCORES, installed
    from otoloop.outputs import Output

    output = Output(
        "evaluate",
        [picture],
        inputs=[*reference, *estimate, scoring.audiogram],
        overwrite=overwrite,
    )
    if hasqi is None:
        hasqi = "hasqi" in installed() and not scoring.names
    with progress_bar("evaluate") as progress:
        rows = offline.evaluate(
            reference,
            estimate,
            permute=permute,
            with_hasqi=hasqi,
            scores=scoring.names,
            audiogram=scoring.thresholds(),
            db_spl=db_spl,
            full_scale_db_spl=full_scale_db_spl,
            progress=progress,
        )
    shown = {key: label for key, label in COLUMNS.items() if rows[0][key] is not None}
    if picture:
        from otoloop.offline.drawing import draw_scores
        from otoloop.pictures import save_figure

        scores = {label: [row[key] for row in rows] for key, label in shown.items()}
        with output:
            save_figure(draw_scores([x.name for x in reference], scores), output.draft(picture))
    if as_json:
        print_json({"scores": rows, "picture": picture})
        return
    header = ["Reference", "Estimate", *(f"{label} dB" for label in shown.values())]
    table = [[x["reference"], x["estimate"], *(f"{x[key]:.2f}" for key in shown)] for x in rows]
    for name in SCORES:
        if name in scoring.names or (hasqi and name == "hasqi"):
            header.append(name.upper())
            for cells, row in zip(table, rows, strict=True):
                cells.append("-" if row[name] is None else f"{row[name]:.3f}")
    print_table(header, table)
