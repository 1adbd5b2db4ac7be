"""`otoloop demo`: hear what the feedback canceller and the speech-in-noise stage do."""

from pathlib import Path

import typer

from otoloop.cli import options
from otoloop.cli.output import print_json, print_table

app = typer.Typer()


@app.command("demo")
def demo_command(
    out: options.Folder = Path("otoloop-demo"),
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Compare four cancellers, and hear a restaurant. Needs no sound card and no download."""
    from otoloop.demo import SPEECH_CREDIT
    from otoloop.loopback.figures import FIGURES
    from otoloop.study.comparison import AIDS, OVER_DB, RESTAURANT, howl_ms, run_demo

    results, files = run_demo(out, overwrite)
    if as_json:
        summaries = {name: result.summary for name, result in results.items()}
        print_json({"aids": summaries, "files": files, "speech": SPEECH_CREDIT})
        return
    print(f"A modelled behind-the-ear aid, {OVER_DB} dB above the gain at which it starts to howl.")
    print("A telephone comes to the ear halfway through.\n")
    asg = FIGURES["asg_db"]
    rows = [
        [AIDS[name], asg.format(r.summary["asg_db"]), f"{howl_ms(r):.0f}", out / f"{name}.wav"]
        for name, r in results.items()
    ]
    print_table(["", asg.label, "Howl (ms)", "Listen"], rows)
    print(f"\nThe picture is {files[-1]}. Howls are turned down in the WAV files.")
    before, after = (out / f"{name}.wav" for name in RESTAURANT)
    print(f"\nA modelled restaurant, for headphones: {before}")
    print(f"Through speech-in-noise, with four microphones: {after}\n\n{SPEECH_CREDIT}")
