"""`otoloop live` and `otoloop replay`."""

from dataclasses import asdict
from math import inf
from pathlib import Path
from typing import Annotated

import typer

from otoloop.cli import options, rig_options
from otoloop.cli.output import note, print_json, progress_bar
from otoloop.errors import OtoloopError

app = typer.Typer()


@app.command("live")
def live_command(
    device: rig_options.Device = None,
    rig: rig_options.Rig = None,
    config: options.Config = "default",
    settings: options.Settings = None,
    seconds: Annotated[float, typer.Option(help="Stop after this long.", show_default=False)] = inf,
    record: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save the signals and every change here.")
    ] = None,
    versus: Annotated[
        str, typer.Option(metavar="NAME_OR_FILE", help="The canceller that the A/B key brings in.")
    ] = "nlms",
    output_device: rig_options.OutputDevice = None,
    host_api: rig_options.HostApi = None,
    rate: rig_options.Rate = None,
    block: rig_options.Block = None,
    inputs: rig_options.Inputs = None,
    outputs: rig_options.Outputs = None,
    json: options.Json = False,
) -> None:
    """Run the aid. It measures the loop with a short quiet probe, and then fades in."""
    import sys

    from otoloop.config import load_config
    from otoloop.live import view
    from otoloop.live.ending import ending_well
    from otoloop.live.session import LiveStatus, Session
    from otoloop.offline.post import run_post
    from otoloop.settings import parse_assignments

    if not seconds > 0:
        raise OtoloopError(f"--seconds must be above 0, not {seconds:g}.")
    resolved, other = load_config(config, parse_assignments(settings)), load_config(versus)
    profile = rig_options.load(
        rig,
        device=device,
        output_device=output_device,
        host_api=host_api,
        rate=rate,
        block=block,
        inputs=inputs,
        outputs=outputs,
    )
    # The control thread only queues its notes: a blocked terminal must not hold it up.
    notes: list[str] = []
    session = Session(config=resolved, rig=profile, record=record, on_note=notes.append)

    def show_notes() -> None:
        while notes:
            note(notes.pop(0))

    def show(status: LiveStatus) -> None:
        show_notes()
        if not json:
            print(view.plain_line(status), flush=True)

    with ending_well(session.stop):
        try:
            with session:
                if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty() and not json:
                    view.run_interactive(session, seconds, other, notes)
                else:
                    view.run_plain(session, seconds, show)
        finally:
            show_notes()
    if not session.opened:
        raise typer.Abort
    status = session.status()
    if record and resolved.post:
        with progress_bar("Post-processing") as progress:
            run_post(resolved.post, record, progress)
    if json:
        routing = session.routing
        limits = {"ceiling_dbfs": routing.ceiling_dbfs, "ceiling_db_spl": routing.ceiling_db_spl}
        about = {"device": routing.device.name, "device_rate_hz": routing.device.rate_hz} | limits
        extras = {"xruns": status.timing.xruns, "recording": record, "notes": list(session.notes)}
        print_json(about | asdict(status) | extras)
    else:
        timing, saved = status.timing, f" Recorded in {record}." if record else ""
        print(
            f"Ran for {status.seconds:.1f} s. Xruns: {timing.xruns}. Realignments:"
            f" {status.realignments}. Slowest callback: {timing.worst_us:.0f} us.{saved}"
        )


@app.command("replay")
def replay_command(
    folder: Annotated[Path, typer.Argument(help="What `otoloop live --record` wrote.")],
    out: Annotated[Path | None, typer.Option(help="Write the replayed receiver signal.")] = None,
    json: options.Json = False,
) -> None:
    """Run a recording through the engine again, and check that it gives the same output."""
    from otoloop.live.replaying import replay

    with progress_bar("Replaying") as progress:
        result = replay(folder, out, progress)
    if json:
        print_json(asdict(result))
    elif result.exact:
        print(f"Replayed {result.seconds:.1f} s and {result.events} events: the same, bit for bit.")
    if not result.exact:
        cause = (
            "Its files, or the engine, have changed since."
            if result.same_vector_target
            else "It was made with vector instructions that this processor lacks."
        )
        raise OtoloopError(
            f"The replay differs from the recording by up to {result.largest_difference:.2g} of"
            f" full scale. {cause}"
        )
