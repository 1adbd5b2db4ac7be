"""`otoloop earpiece`: a software earpiece on a JACK server of its own."""

from dataclasses import asdict
from math import inf
from pathlib import Path
from typing import Annotated

import typer

from otoloop.cli import options
from otoloop.cli.output import note, print_json
from otoloop.errors import OtoloopError

app = typer.Typer()


@app.command("earpiece")
@options.grouped
def earpiece_command(
    *,
    sound: Annotated[
        Path | None, typer.Argument(help="Played for ever; by default, synthetic speech.")
    ] = None,
    paths: Annotated[
        list[str] | None,
        typer.Option("--path", metavar="FILE", help="A feedback path; repeat to take turns."),
    ] = None,
    every: Annotated[float, typer.Option(help="Seconds for which each path stays.")] = 10,
    level_dbfs: Annotated[
        float, typer.Option(min=-140, max=0, help="The sound's RMS level at the microphone.")
    ] = -68,
    rate: Annotated[int, typer.Option(metavar="HZ", help="The server's rate.")] = 48_000,
    block: Annotated[int, typer.Option(metavar="FRAMES", help="The server's period.")] = 64,
    ears: Annotated[int, typer.Option(help="1 or 2.")] = 2,
    microphones: Annotated[int, typer.Option(help="1 to 3 an ear.")] = 1,
    saturation: options.Saturation,
    seconds: Annotated[float, typer.Option(help="Stop after this long.", show_default=False)] = inf,
    json: options.Json = False,
) -> None:
    """Run a device called `earpiece` whose microphone hears sound + path * receiver.

    By default the paths are modelled: a free field, and a telephone at the ear.
    """
    import sys
    import time
    from contextlib import suppress
    from itertools import cycle

    from otoloop.acoustics.saturation import Saturation
    from otoloop.demo import SPEECH_FILE
    from otoloop.live.earpiece import NAME, SoftwareEarpiece, at_level, check_format
    from otoloop.live.ending import ending_well
    from otoloop.paths import read_paths
    from otoloop.settings import validated
    from otoloop.sound import read_sound

    if not (every > 0 and seconds > 0):
        raise OtoloopError("--every and --seconds must be above 0.")
    check_format(rate, block, ears, microphones)
    recorded, channels = read_sound(sound or SPEECH_FILE, rate)[0], ears * microphones
    columns = max(count for count in (1, ears, channels) if count <= recorded.shape[1])
    samples = at_level(recorded[:, :columns], level_dbfs)
    stored = [read_paths(path, rate, most=channels) for path in paths or ()]
    for each in stored:
        note(each.understood)
    taps = [each.taps for each in stored]
    earpiece = SoftwareEarpiece(
        taps,
        samples,
        rate_hz=rate,
        block_frames=block,
        ears=ears,
        microphones=microphones,
        saturation=validated(Saturation, asdict(saturation)),
    )
    with suppress(KeyboardInterrupt), ending_well(), earpiece:
        server = earpiece.server.name
        if json:
            print_json({"server": server, "device": NAME, "rate_hz": rate, "block_frames": block})
        else:
            print("The earpiece runs until Ctrl-C. In another terminal:\n")
            print(f"  JACK_DEFAULT_SERVER={server} otoloop live --device {NAME}")
        sys.stdout.flush()
        for path in cycle(range(len(taps) or 2)):
            earpiece.use_path(path)
            time.sleep(min(every, seconds, 1e6))
            if (seconds := seconds - every) <= 0:
                break
