"""`otoloop measure`: record a feedback path."""

from pathlib import Path
from typing import Annotated

import typer

from otoloop.cli import options, rig_options
from otoloop.cli.output import note, print_json
from otoloop.errors import OtoloopError

app = typer.Typer()


@app.command("measure")
@options.grouped
def measure_command(
    out: Annotated[Path, typer.Option(metavar="PATH.wav", help="Its picture goes beside it.")],
    hardware: rig_options.Hardware,
    rig: rig_options.Rig = None,
    config: options.Config = "default",
    settings: options.Settings = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Measure the feedback path at true gain, for `otoloop loopback --path`."""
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
        result = measure(config=resolved, rig=profile)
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
            }
        )
        return
    if result.names:
        print("Microphones           ", ", ".join(result.names))
    print(f"Round trip             {result.round_trip_ms:.2f} ms")
    print("Maximum stable gain   ", ", ".join(f"{db:.1f} dB" for db in result.stable_gain_db))
    print("Signal-to-noise ratio ", ", ".join(f"{db:.0f} dB" for db in result.snr_db))
    print(f"Wrote {out} ({len(result.taps)} taps at {result.rate_hz} Hz) and {picture}.")
