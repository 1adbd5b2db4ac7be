"""`otoloop measure`: record a feedback path."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from otoloop.cli import options, rig_options
from otoloop.cli.output import note, print_json, print_table
from otoloop.errors import OtoloopError

if TYPE_CHECKING:
    from otoloop.live.distortion import Distortion

app = typer.Typer()


@app.command("measure")
@options.grouped
def measure_command(
    out: Annotated[Path, typer.Option(metavar="PATH.wav", help="Its picture goes beside it.")],
    hardware: rig_options.Hardware,
    rig: rig_options.Rig = None,
    config: options.Config = "default",
    settings: options.Settings = None,
    distortion: Annotated[
        bool, typer.Option(help="Play short tones too, rising to the rig's limits.")
    ] = True,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Measure the feedback path at true gain, and the receiver's distortion."""
    from otoloop.config import load_config
    from otoloop.live.ending import ending_well
    from otoloop.live.measuring import GOOD_SNR_DB, measure
    from otoloop.outputs import Output
    from otoloop.settings import parse_assignments
    from otoloop.sound import write_sound

    if out.suffix.lower() != ".wav" or out.is_dir():
        raise OtoloopError(f"--out takes the name of a .wav file, not {out}.")
    picture = out.with_suffix(".png")
    output = Output("measurement", [out, picture], overwrite=overwrite)
    resolved = load_config(config, parse_assignments(settings))
    profile = hardware.load(rig)
    with ending_well():
        result = measure(config=resolved, rig=profile, distortion=distortion)
    with output:
        write_sound(output.draft(out), result.taps, result.rate_hz)
        result.draw(output.draft(picture))
    if min(result.snr_db) < GOOD_SNR_DB - 10:
        note("This measurement is noisy. Repeat it in a quieter place.")
    if json:
        pairs = zip(result.stable_gain_db, result.snr_db, strict=True)
        channels = [{"max_stable_gain_db": gain, "snr_db": snr} for gain, snr in pairs]
        print_json(
            {
                "path": out,
                "picture": picture,
                "rate_hz": result.rate_hz,
                "taps": len(result.taps),
                "device": result.device,
                "device_rate_hz": result.device_rate_hz,
                "round_trip_ms": result.round_trip_ms,
                "max_stable_gain_db": min(result.stable_gain_db),
                "snr_db": min(result.snr_db),
                "ears": channels[:: resolved.microphones],
                "channels": channels,
                "fitting_options": result.fitting_options,
                "distortion": [list(map(asdict, rows)) for rows in result.distortion],
            }
        )
        return
    if result.names:
        print("Microphones           ", ", ".join(result.names))
    print(f"Round trip             {result.round_trip_ms:.2f} ms")
    print("Maximum stable gain   ", ", ".join(f"{db:.1f} dB" for db in result.stable_gain_db))
    print("Signal-to-noise ratio ", ", ".join(f"{db:.0f} dB" for db in result.snr_db))
    sides = ["Receiver"] if resolved.ears == 1 else ["Left receiver", "Right receiver"]
    for side, rows in zip(sides, result.distortion, strict=False):
        _print_distortion(side, rows)
    print(f"Wrote {out} ({len(result.taps)} taps at {result.rate_hz} Hz) and {picture}.")
    if result.fitting_options:
        print(f"To try a fitting on it as this rig would play it, add {result.fitting_options}")


def _print_distortion(side: str, rows: list[Distortion]) -> None:
    def level(row: Distortion) -> str:
        return (
            f"{row.level_db_spl:.0f} dB SPL" if row.level_db_spl else f"{row.level_dbfs:.0f} dBFS"
        )

    if not rows:
        print(f"{side}: the tones made the microphone clip, so its distortion is not known.")
    elif not any(row.worst_percent for row in rows):
        print(f"{side}: no distortion stood out of the noise, up to {level(rows[-1])}.")
    else:
        print()
        print_table(
            [side, *(f"THD at {hz} Hz" for hz in rows[0].thd_percent), "Allows a gain of"],
            [
                [
                    level(row),
                    *(f"{x:.2f}%" if x else "-" for x in row.thd_percent.values()),
                    "-" if row.allowed_gain_db is None else f"{row.allowed_gain_db:.0f} dB",
                ]
                for row in rows
            ],
        )
        print(
            "A dash: none stood out of the noise. For speech, read the row 12 dB over its level.\n"
        )
