"""`otoloop live` and `otoloop replay`."""

from contextlib import ExitStack
from dataclasses import asdict
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from otoloop.cli import options, rig_options, server_options
from otoloop.cli.output import note, print_json, progress_bar
from otoloop.errors import OtoloopError

if TYPE_CHECKING:
    from otoloop.live.session import Session

app = typer.Typer()


@app.command("live")
@options.grouped
def live_command(
    hardware: rig_options.Hardware,
    server: server_options.Server,
    rig: rig_options.Rig = None,
    config: options.Config = "default",
    settings: options.Settings = None,
    seconds: Annotated[float, typer.Option(help="Stop after this long.", show_default=False)] = inf,
    record: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save the signals and every change here.")
    ] = None,
    overwrite: options.Overwrite = False,
    versus: Annotated[
        str | None,
        typer.Option(
            metavar="NAME_OR_FILE",
            help="The program or configuration that the A/B key brings in. One that sets only a"
            " canceller changes only that. By default, nlms.",
        ),
    ] = None,
    control: Annotated[
        bool, typer.Option("--control", help="Serve the console's interface; see --port.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Run the aid. It measures the loop with a short quiet probe, and then fades in."""
    import sys

    from otoloop.config import load_config
    from otoloop.live import view
    from otoloop.live.comparing import compare
    from otoloop.live.ending import ending_well
    from otoloop.live.recording import claim_folder
    from otoloop.live.session import Session
    from otoloop.live.status import LiveStatus
    from otoloop.settings import parse_assignments

    if not seconds > 0:
        raise OtoloopError(f"--seconds must be above 0, not {seconds:g}.")
    if not control and server != server_options.Server():
        raise OtoloopError("--port, --host and --folder belong to --control.")
    resolved, pair = compare(load_config(config, parse_assignments(settings)), versus)
    profile = hardware.load(rig)
    if record:
        claim_folder(record, resolved, overwrite, [config, versus, rig])
    # The control thread only queues its notes: a blocked terminal must not hold it up.
    notes: list[str] = []
    shown: set[str] = set()
    session = Session(
        config=resolved, rig=profile, record=record, overwrite=overwrite, on_note=notes.append
    )

    def show_notes() -> None:
        while notes:
            note(notes.pop(0))

    def show(status: LiveStatus) -> None:
        notes.extend(n for n in status.notes if n not in shown and n not in session.notes)
        shown.update(status.notes)
        show_notes()
        if not json:
            print(view.plain_line(status), flush=True)

    def stop() -> None:
        if not session.running:  # there is no sound to fade, as during post-processing
            raise KeyboardInterrupt
        session.stop()

    with ending_well(stop), ExitStack() as stack:
        stack.callback(show_notes)
        if control:
            _enter_serving(stack, session, server, sys.stderr if json else sys.stdout)
        else:
            stack.enter_context(session)
        if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty() and not json:
            view.run_interactive(session, seconds, pair, notes)
        else:
            view.run_plain(session, seconds, show)
        if record and resolved.post:
            session.stop()
            with progress_bar("Post-processing") as progress:
                session.finish(progress)
    if not session.opened:
        raise typer.Abort
    status = session.status()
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


def _enter_serving(
    stack: ExitStack, session: Session, server: server_options.Server, out: TextIO
) -> None:
    from otoloop.console.aid import Aid
    from otoloop.console.console import Console
    from otoloop.console.folder import Folder
    from otoloop.console.server import listen, serving

    folder, listener = Folder(server.folder), stack.enter_context(listen(server.host, server.port))
    if stack.enter_context(session).opened:
        console = Console(Aid.around(session), folder, session.config, session.rig)
        address = stack.enter_context(serving(console, listener, server.host))
        print(f"The console is at {address}", file=out, flush=True)
        if address.warning:
            note(address.warning)


@app.command("replay")
def replay_command(
    folder: Annotated[Path, typer.Argument(help="What `otoloop live --record` wrote.")],
    out: Annotated[Path | None, typer.Option(help="Write the replayed receiver signal.")] = None,
    config: Annotated[
        str | None,
        typer.Option(metavar="NAME_OR_FILE", help="Hear the recording through this aid instead."),
    ] = None,
    settings: options.Settings = None,
    code: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE_OR_FOLDER",
            help="A stage or canceller file that the recording may run; repeat for more.",
        ),
    ] = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Run a recording through the engine again, and check that it gives the same output."""
    from otoloop.live.replaying import replay

    if config or settings:
        _reprocess(folder, out, config, settings, overwrite, json)
        return
    with progress_bar("Replaying") as progress:
        result = replay(folder, out, progress, code=code or (), overwrite=overwrite)
    if result.exact:
        verdict = "the same, bit for bit." if result.whole else "what is left of it is the same."
    else:
        verdict = (
            f"the output departs from the recording by {result.difference_db:.1f} dB relative to"
            f" it, and by at most {result.largest_difference:.2g} of full scale."
        )
    sentences = f"Replayed {result.seconds:.1f} s and {result.events} events: {verdict}"
    report = " ".join(filter(None, [result.why_cut, sentences, result.why_inexact]))
    if json:
        print_json(asdict(result))
    if not (result.exact or result.why_inexact):
        raise OtoloopError(f"{report} Its files, or the engine, have changed since.")
    if not json:
        print(report)


def _reprocess(
    folder: Path,
    out: Path | None,
    config: str | None,
    settings: list[str] | None,
    overwrite: bool,
    json: bool,
) -> None:
    from otoloop.config import load_config
    from otoloop.live.reprocessing import reprocess
    from otoloop.outputs import Output
    from otoloop.settings import parse_assignments

    if not (config and out):
        raise OtoloopError("To hear a recording through another aid, give --config and --out.")
    Output("replay", [out], inputs=[config], overwrite=overwrite)
    aid = load_config(config, parse_assignments(settings))
    with progress_bar("Processing") as progress:
        seconds, why_cut = reprocess(folder, aid, out, progress, overwrite=overwrite)
    if json:
        print_json({"seconds": seconds, "out": out, "whole": not why_cut, "why_cut": why_cut})
    else:
        print(
            " ".join(filter(None, [why_cut, f"Wrote {seconds:.1f} s through {config} to {out}."]))
        )
