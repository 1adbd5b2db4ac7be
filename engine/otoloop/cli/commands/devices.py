"""`otoloop devices` and `otoloop doctor`: what can be opened, and whether it works."""

from dataclasses import asdict

import typer

from otoloop.cli import options, rig_options
from otoloop.cli.output import note, print_json, print_table
from otoloop.errors import OtoloopError

app = typer.Typer()


@app.command("devices")
def devices_command(json: options.Json = False) -> None:
    """List the sound devices that --device can name."""
    from otoloop.live.portaudio import list_endpoints

    endpoints = [endpoint for endpoint in list_endpoints() if not endpoint.follows_the_system]
    if json:
        listed = [
            {k: v for k, v in asdict(e).items() if k not in ("index", "latency_s")}
            for e in endpoints
        ]
        print_json({"devices": listed})
    elif endpoints:
        rows = [(e.name, e.host_api, e.inputs, e.outputs, e.rate_hz) for e in endpoints]
        print_table(("Name", "Host API", "Inputs", "Outputs", "Rate (Hz)"), rows)
    else:
        note("No sound device was found. `otoloop live --device simulated` needs none.")


@app.command("doctor")
@options.grouped
def doctor_command(
    hardware: rig_options.Hardware,
    rig: rig_options.Rig = None,
    config: options.Config = "default",
    settings: options.Settings = None,
    json: options.Json = False,
) -> None:
    """Check a rig for silence, clipping, drift, xruns and delay. It plays only a quiet probe."""
    from otoloop.config import load_config
    from otoloop.live.doctor import examine
    from otoloop.live.ending import ending_well
    from otoloop.settings import parse_assignments

    resolved = load_config(config, parse_assignments(settings))
    profile = hardware.load(rig)
    with ending_well():
        checks = examine(profile, resolved)
    faults = [check.name for check in checks if not check.ok]
    if json:
        print_json({"faults": faults, "checks": [asdict(check) for check in checks]})
    else:
        for check in checks:
            print(f"{'ok' if check.ok else 'FAULT':6}{check.name:12}{check.finding}")
    if faults:
        raise OtoloopError(f"This rig has faults: {', '.join(faults)}.")
