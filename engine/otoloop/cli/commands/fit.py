"""`otoloop fit`: from an audiogram, or a table of targets, to a configuration."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from otoloop.cli import options
from otoloop.cli.output import print_json, print_table
from otoloop.errors import OtoloopError

if TYPE_CHECKING:
    from otoloop.fitting.layouts import Source
    from otoloop.fitting.stability import Stability

app = typer.Typer()

Thresholds = Annotated[
    str | None, typer.Option(metavar="DB_HL", help="In place of a file: 250:20,500:30,1000:45,...")
]


@app.command("fit")
def fit_command(
    audiogram: Annotated[
        Path | None,
        typer.Argument(
            help="Thresholds, or targets at 50, 65 and 80 dB SPL: CSV, YAML, JSON or Noah XML."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="CONFIG.yaml", help="Write the configuration.")
    ] = None,
    rule: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="nal-rp (the default), nal-r, camfit, fig6, half-gain, or table."
        ),
    ] = None,
    listener: Annotated[
        str | None, typer.Option(metavar="ID", help="Which one, if the file holds several.")
    ] = None,
    ear: Annotated[
        str | None, typer.Option(metavar="SIDE", help="Fit only left or right, or both.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            "--column", metavar="NAME[=MEANING]", help="Choose a column, or say what it holds."
        ),
    ] = None,
    no_response: Annotated[
        str | None,
        typer.Option(
            metavar="DB_HL|skip", help="The threshold to fit where there was no response."
        ),
    ] = None,
    left: Thresholds = None,
    right: Thresholds = None,
    frequencies: Annotated[
        str | None, typer.Option(metavar="HZ", help="For plain lists in --left and --right.")
    ] = None,
    signal: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="What targets are for: speech (tables) or tone (rules)."),
    ] = None,
    bands: Annotated[
        str | None, typer.Option(metavar="HZ,HZ,...", help="The centres of 6 to 12 bands.")
    ] = None,
    max_output: Annotated[
        float | None, typer.Option(metavar="DB_SPL", help="The output limit in every band.")
    ] = None,
    real_ear: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The listener's own REUG and RECD, in place of an adult's."
        ),
    ] = None,
    vent: Annotated[
        str | None,
        typer.Option(metavar="MM|open", help="A vent's diameter, open, or sealed; or LEFT/RIGHT."),
    ] = None,
    lower_frequencies: Annotated[
        bool,
        typer.Option("--lower-frequencies", help="Add frequency-lowering, where it is proposed."),
    ] = False,
    path: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A feedback path, to compare with the stable gain."),
    ] = None,
    config: options.Config = "default",
    settings: options.Settings = None,
    picture: options.Picture = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Prescribe gain for a listener's ears, and write it as a configuration."""
    from otoloop.files import write_text
    from otoloop.fitting import summary
    from otoloop.fitting.audibility import proposed_lowering
    from otoloop.fitting.prescribe import fit, is_table, rule_for
    from otoloop.fitting.sources import read_source
    from otoloop.outputs import Output
    from otoloop.paths import path_file
    from otoloop.settings import parse_assignments, to_yaml

    inputs = [audiogram, real_ear, config, path and path_file(path)]
    output = Output("fit", [out, picture], inputs=inputs, overwrite=overwrite)
    given = _source(audiogram, left, right, frequencies)
    meanings = dict(column.partition("=")[::2] for column in columns or ())
    table = None if rule is None else is_table(rule)
    source = read_source(given, listener, ear, table, meanings, no_response)
    rule = rule_for(source, rule)
    fitted = fit(
        source,
        rule,
        signal=signal,
        frequencies_hz=bands.replace(",", " ").split() if bands else None,
        max_output_db_spl=max_output,
        real_ear=real_ear,
        lower_frequencies=lower_frequencies,
        config=config,
        overrides=_vents(vent) | parse_assignments(settings),
    )
    assert fitted.fitting
    notes = summary.fit_notes(fitted, source)
    stable: dict[str, Stability] = {}
    if path:
        from otoloop.fitting.stability import stability

        stable, path_notes = stability(fitted, path)
        notes += path_notes
    with output:
        if picture:
            from otoloop.fitting.drawing import draw_fit
            from otoloop.pictures import save_figure

            save_figure(draw_fit(fitted.fitting, source, stable), output.draft(picture))
        if out:
            heading = f"# Fitted by the rule {rule}. Check it with `otoloop verify`.\n"
            write_text(output.draft(out), heading + to_yaml(fitted, only_set=True))

    if as_json:
        files = {"out": out, "picture": picture}
        described = summary.describe_fit(fitted.fitting, source, stable)
        described["frequency_lowering"] = proposed_lowering(fitted)
        print_json(
            {"rule": rule, "understood": source.understood, **described, "notes": notes, **files}
        )
        return
    print(source.understood + "\n")
    for side, ear_bands in fitted.fitting.ears.items():
        print_table(*summary.fit_table(side, ear_bands, source, stable.get(side)))
        print(summary.stability_verdict(stable[side]) + "\n" if stable else "")
    print(f"Rule: {rule}.", *notes, sep="\n")
    for file in filter(None, [out, picture]):
        print(f"Wrote {file}")
    if not out:
        print("Add --out CONFIG.yaml to keep it.")


def _vents(vent: str | None) -> dict[str, str]:
    vents = [
        each.strip().lower().removesuffix("mm").replace(",", ".")
        for each in (vent or "").split("/", 1)
    ]
    if len(vents) == 2:
        return {"real_ear.left.vent": vents[0], "real_ear.right.vent": vents[1]}
    return {"real_ear.vent": vents[0]} if vent else {}


def _source(
    file: Path | None, left: str | None, right: str | None, frequencies: str | None
) -> Source:
    typed = {"left": left, "right": right, "frequencies": frequencies}
    values = {key: value for key, value in typed.items() if value is not None}
    if bool(file) == bool(values):
        raise OtoloopError(
            "Give either an audiogram file, or thresholds as in --left 500:30,1000:45,4000:60."
        )
    return file or values
