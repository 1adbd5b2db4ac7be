"""`otoloop scene`: a mixture of moving talkers, with the truth to score a separation by."""

from pathlib import Path
from typing import Annotated

import typer

from otoloop.cli.options import Folder, Json, Overwrite
from otoloop.cli.output import print_json, print_table
from otoloop.errors import OtoloopError

app = typer.Typer()


@app.command()
def scene(
    talkers: Annotated[
        list[str],
        typer.Argument(
            metavar="TALKER[@FROM[:TO[:SPEED]]]...",
            help="Sound files, each with its azimuths in degrees (positive is left) and its "
            "speed, back and forth, in degrees a second: a.wav@-60:60:30.",
        ),
    ],
    out: Folder,
    responses: Annotated[
        Path | None,
        typer.Option(metavar="FILE.npz", help="Measured responses. Default: a spherical head."),
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(help="Use no more than this much of each talker.")
    ] = None,
    guide_db: Annotated[
        float | None, typer.Option(help="Also write guide1.wav, ... at this SNR.")
    ] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Move talkers along arcs, and write their mixture and true images."""
    from otoloop.offline.scene import MAX_SAMPLES, Arc, make_scene, sector_arcs
    from otoloop.offline.scene_responses import load_responses
    from otoloop.offline.signals import from_file
    from otoloop.outputs import Output
    from otoloop.sound import write_sound

    if seconds is not None and not seconds > 0:
        raise OtoloopError("--seconds must be above 0.")
    paths, numbers = zip(*map(_path_and_arc, talkers), strict=True)
    defaults = sector_arcs(len(paths))
    arcs = [Arc(*given) if given else arc for given, arc in zip(numbers, defaults, strict=True)]
    kinds = ["image"] if guide_db is None else ["image", "guide"]
    names = ["mixture", *(f"{kind}{i + 1}" for kind in kinds for i in range(len(paths)))]
    files = {name: out / f"{name}.wav" for name in names}
    inputs = [*paths, responses]
    output = Output("scene", files.values(), folder=out, inputs=inputs, overwrite=overwrite)

    signals = [from_file(path) for path in paths]
    measured = load_responses(responses) if responses else None
    rate_hz = measured.rate_hz if measured else max(signal.rate_hz for signal in signals)
    length_s = min(max(signal.seconds for signal in signals), seconds or float("inf"))
    if length_s * rate_hz * len(signals) > MAX_SAMPLES:
        raise OtoloopError(
            f"The scene is over the limit of {MAX_SAMPLES:,} samples: use --seconds."
        )
    sounds = [x.read(0, max(1, round(length_s * x.rate_hz)), rate_hz) for x in signals]
    made = make_scene(sounds, arcs, rate_hz, measured)
    guides = [] if guide_db is None else list(made.guides(guide_db))
    with output:
        for path, samples in zip(output.files, [made.mixture, *made.images, *guides], strict=True):
            write_sound(output.draft(path), samples, rate_hz)

    rows = [
        {
            "talker": path,
            "from_deg": arc.from_deg,
            "to_deg": arc.to_deg,
            "speed_deg_s": abs(arc.to_deg - arc.from_deg) / length_s
            if arc.speed_deg_s is None
            else arc.speed_deg_s,
        }
        for path, arc in zip(paths, arcs, strict=True)
    ]
    if json:
        print_json({"files": files, "rate_hz": rate_hz, "seconds": length_s, "talkers": rows})
        return
    cells = [[path, *(f"{x:.0f}" for x in rest)] for path, *rest in map(dict.values, rows)]
    print_table(["Talker", "From (°)", "To (°)", "Speed (°/s)"], cells)
    print(f"Wrote {', '.join(path.name for path in files.values())} in {out}")


def _path_and_arc(text: str) -> tuple[Path, list[float]]:
    name, at, arc = text.rpartition("@")
    if not at or Path(text).is_file():
        return Path(text), []
    try:
        numbers = [float(part) for part in arc.replace("−", "-").replace("°", "").split(":")]
    except ValueError:
        numbers = []
    if not 1 <= len(numbers) <= 3:
        raise OtoloopError(
            f"'{text}' is neither a file nor FILE@FROM:TO:SPEED, such as talker.wav@-60:60:30."
        )
    return Path(name), numbers * 2 if len(numbers) == 1 else numbers
