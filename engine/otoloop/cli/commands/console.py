"""`otoloop console`: the aid in a browser."""

from typing import Annotated

import typer

from otoloop.cli import options, rig_options, server_options
from otoloop.cli.output import note, print_json

app = typer.Typer()


@app.command("console")
@options.grouped
def console_command(
    server: server_options.Server,
    hardware: rig_options.Hardware,
    rig: rig_options.Rig = None,
    config: Annotated[
        str | None,
        typer.Option(
            metavar="NAME_OR_FILE",
            help="A preset or a YAML file. By default the scene has two ears and three programs.",
        ),
    ] = None,
    settings: options.Settings = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the page's address.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Hear, see and fit the aid in a browser. With no device or rig, it runs a simulated scene."""
    import threading
    import time
    import webbrowser

    from otoloop.config import load_config
    from otoloop.console import scene
    from otoloop.console.aid import Aid
    from otoloop.console.console import Console
    from otoloop.console.folder import Folder
    from otoloop.console.server import listen, serving
    from otoloop.errors import OtoloopError
    from otoloop.live.ending import ending_well
    from otoloop.settings import parse_assignments

    overrides, profile = parse_assignments(settings), hardware.load(rig)
    on_scene = rig is None and hardware.device is None
    if on_scene and hardware != rig_options.Hardware():
        raise OtoloopError("The options that describe a device need --device or --rig as well.")
    resolved = load_config(config or "default", overrides)
    in_scene = resolved if config else scene.default_aid(overrides)
    notes: list[str] = []  # only queued: a blocked terminal must not hold up the control thread
    aid, stopping = Aid(notes.append), threading.Event()
    folder = Folder(server.folder)
    with listen(server.host, server.port) as listener, ending_well():
        try:
            aid.start(in_scene if on_scene else resolved, None if on_scene else profile)
            console = Console(aid, folder, resolved, profile, in_scene)
            with serving(console, listener, server.host) as address, ending_well(stopping.set):
                if json:
                    print_json(
                        {"address": str(address), "url": address.url, "token": address.token}
                    )
                else:
                    print(f"The console is at {address}")
                print(end="", flush=True)
                notes += filter(None, [address.warning, "Ctrl-C ends it."])
                if not no_browser:
                    threading.Thread(
                        target=webbrowser.open, args=[str(address)], daemon=True
                    ).start()
                while not stopping.is_set():
                    while notes:
                        note(notes.pop(0))
                    time.sleep(0.1)
                    aid.watch()
        finally:
            aid.close()
        if aid.fault:
            raise OtoloopError(aid.fault)
