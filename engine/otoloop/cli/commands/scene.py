"""`otoloop scene`: talkers and noise around a head, with the truth to score a result by."""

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
        typer.Option(metavar="FILE", help="Measured responses, as SOFA or NPZ. Default: a model."),
    ] = None,
    microphones: Annotated[
        int | None,
        typer.Option(min=1, max=3, help="Model behind-the-ear aids with this many an ear."),
    ] = None,
    noise: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Play this from all around; repeat for more."),
    ] = None,
    snr_db: Annotated[float, typer.Option(help="The first talker's level over the noise's.")] = 0,
    reverberation_s: Annotated[float, typer.Option(help="Model a room that rings this long.")] = 0,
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
    from otoloop.acoustics.responses import load_responses, spherical_head
    from otoloop.offline.scene import MAX_SAMPLES, Arc, in_room, make_scene, sector_arcs
    from otoloop.offline.signals import from_file
    from otoloop.outputs import Output
    from otoloop.sound import write_sound

    if seconds is not None and not seconds > 0:
        raise OtoloopError("--seconds must be above 0.")
    if responses and microphones:
        raise OtoloopError("--microphones is for the modelled head: --responses brings its own.")
    if snr_db and not noise:
        raise OtoloopError("--snr-db needs --noise.")
    paths, numbers = zip(*map(_path_and_arc, talkers), strict=True)
    defaults = sector_arcs(len(paths))
    if microphones or noise:  # the first is the one to listen to
        around_deg = (360 * index / len(paths) for index in range(len(paths)))
        defaults = [Arc(*[(x + 180) % 360 - 180] * 2) for x in around_deg]
    arcs = [Arc(*given) if given else arc for given, arc in zip(numbers, defaults, strict=True)]
    kinds = ["image"] if guide_db is None else ["image", "guide"]
    names = ["mixture", *(f"{kind}{i + 1}" for kind in kinds for i in range(len(paths)))]
    extras = ["noise"] * bool(noise) + ["direct"] * bool(reverberation_s)
    names += extras
    files = {name: out / f"{name}.wav" for name in names}
    inputs = [*paths, responses, *(noise or ())]
    output = Output("scene", files.values(), folder=out, inputs=inputs, overwrite=overwrite)

    signals = [from_file(path) for path in paths]
    measured = load_responses(responses) if responses else None
    if microphones:
        from otoloop.acoustics.head import typical_head

        measured = typical_head(microphones)
    rate_hz = measured.rate_hz if measured else max(signal.rate_hz for signal in signals)
    length_s = min(max(signal.seconds for signal in signals), seconds or float("inf"))
    if length_s * rate_hz * len(signals) > MAX_SAMPLES:
        raise OtoloopError(
            f"The scene is over the limit of {MAX_SAMPLES:,} samples: use --seconds."
        )
    sounds, noises = (
        [x.read(0, max(1, round(length_s * x.rate_hz)), rate_hz) for x in group]
        for group in (signals, map(from_file, noise or ()))
    )
    for path, sound in zip(noise or (), noises, strict=True):
        if not sound.any():
            raise OtoloopError(f"{path} is silent.")
    made = make_scene(sounds, arcs, rate_hz, measured)
    if extras:
        made = in_room(made, measured or spherical_head(rate_hz), reverberation_s, noises, snr_db)
    guides = [] if guide_db is None else list(made.guides(guide_db))
    written = [made.mixture, *made.images, *guides, *(getattr(made, name) for name in extras)]
    with output:
        for path, samples in zip(output.files, written, strict=True):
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
