"""`otoloop calibrate`: tie one ear's microphones and receiver to dB SPL."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from otoloop.cli import options, rig_options
from otoloop.cli.output import note, print_json
from otoloop.errors import OtoloopError

if TYPE_CHECKING:
    from otoloop.live.calibrating import EarCalibration
    from otoloop.live.driver import Driver
    from otoloop.live.rig import Rig

app = typer.Typer()

WARNING = "Calibration is done OUT OF THE EAR: it plays a tone whose level is not yet known."
READINGS_DB_SPL = 25, 140
SIDES = "left", "right"


@app.command("calibrate")
@options.grouped
def calibrate_command(
    rig: Annotated[Path, typer.Option(metavar="FILE", help="The profile to update, or to make.")],
    hardware: rig_options.Hardware,
    ear: Annotated[
        str | None, typer.Option(metavar="SIDE", help="left or right; by default the first listed.")
    ] = None,
    microphone: Annotated[
        int, typer.Option(min=1, help="Which of the ear's has the calibrator; 1 is the front.")
    ] = 1,
    calibrator_db_spl: Annotated[
        float | None, typer.Option(help="A calibrator of this level is on the microphone now.")
    ] = None,
    tone_seconds: Annotated[
        float | None, typer.Option(help="Only play the test tone, to read a meter by.")
    ] = None,
    second_tone: Annotated[
        bool, typer.Option("--second-tone", help="Play the quieter tone for --tone-seconds.")
    ] = False,
    meter_db_spl: Annotated[
        float | None, typer.Option(help="What the meter read. The earpiece lies in the open now.")
    ] = None,
    second_meter_db_spl: Annotated[
        float | None, typer.Option(help="What the meter read during the second tone.")
    ] = None,
    out_of_ear: Annotated[
        bool, typer.Option("--out-of-ear", help="Confirm that nobody wears the earpiece.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Tie one ear to dB SPL, out of the ear. With no readings given, it asks step by step."""
    from otoloop.config import load_config
    from otoloop.live import calibrating
    from otoloop.live.ending import ending_well
    from otoloop.live.opening import open_driver
    from otoloop.live.profiles import store_calibration

    if second_meter_db_spl is not None and meter_db_spl is None:
        raise OtoloopError("Give --second-meter-db-spl together with --meter-db-spl.")
    if second_tone and tone_seconds is None:
        raise OtoloopError("Give --second-tone together with --tone-seconds.")
    guided = calibrator_db_spl is None and meter_db_spl is None and tone_seconds is None
    if guided and not sys.stdin.isatty():
        raise OtoloopError(f"{WARNING} Give --calibrator-db-spl, --tone-seconds or --meter-db-spl.")
    if tone_seconds is not None and not 0 < tone_seconds <= calibrating.LONGEST_TONE_S:
        raise OtoloopError(f"--tone-seconds takes up to {calibrating.LONGEST_TONE_S}.")
    if calibrator_db_spl is not None:
        _checked(calibrator_db_spl)
    metered = [_checked(db) for db in (meter_db_spl, second_meter_db_spl) if db is not None]
    existing = str(rig.resolve()) if rig.exists() else None
    profile = hardware.load(existing)
    one_ear = _one_ear(profile, ear)
    microphones = len(one_ear.earpieces()[0].inputs)
    if microphone > microphones:
        raise OtoloopError(
            f"This ear has no microphone {microphone}. List its channels, as in"
            " --inputs 1,2 --outputs 1."
        )
    note(WARNING)
    if not (out_of_ear or (sys.stdin.isatty() and typer.confirm("Is it out?", err=True))):
        raise OtoloopError("Take the earpiece out of the ear, and confirm with --out-of-ear.")

    config = load_config("off", {"microphones": microphones})
    with ending_well(), open_driver(one_ear, config, calibrated=False) as driver:
        calibration = calibrating.EarCalibration(driver, profile)
        if guided:
            _guide(driver, calibration)
        if calibrator_db_spl is not None:
            calibration.read_calibrator(microphone - 1, calibrator_db_spl)
        if tone_seconds:
            note("Playing 1 kHz. Read the meter.")
            calibrating.start_tone(driver, second_tone)
            driver.wait(tone_seconds)
            driver.change("probe", None)
        if metered:
            calibration.take_meter_readings(metered)
        if guided or metered:
            calibration.probe()

    entries, missing = calibration.entries, calibration.missing()
    if guided or metered or calibrator_db_spl is not None:
        for entry in entries:
            entry.check_echo()
        profile = store_calibration(rig, profile, entries)
    if json:
        about = {
            "rig": rig,
            "calibrated": not missing,
            "microphones": [e.model_dump() for e in entries],
        }
        print_json(about | entries[0].model_dump())
    elif missing:
        print(f"Not calibrated yet: run this again with {' and '.join(missing)}.")
    else:
        levels = " and ".join(f"{entry.mic_db_spl:.1f}" for entry in entries)
        print(
            f"An RMS of 1 is {levels} dB SPL at the microphone{'s' * (microphones > 1)} and"
            f" {entries[0].receiver_db_spl:.1f} dB SPL at the receiver."
        )
        if len(earpieces := profile.earpieces()) > 1:
            for side, (channels, output) in zip(SIDES, earpieces, strict=True):
                print(f"The {side} ear: input {', '.join(map(str, channels))}, output {output}.")
        print(f"Leave the knobs as they are, and run: otoloop live --rig {rig}")


def _one_ear(profile: "Rig", ear: str | None) -> "Rig":
    earpieces, side = profile.earpieces(), (ear or SIDES[0]).strip().lower()
    if side not in SIDES:
        raise OtoloopError(f"--ear takes left or right, not '{ear}'.")
    if SIDES.index(side) >= len(earpieces):
        raise OtoloopError("This rig has one ear so far. Name the other's --inputs and --outputs.")
    inputs, output = earpieces[SIDES.index(side)]
    return profile.model_copy(update={"input_channels": (inputs,), "output_channels": (output,)})


def _guide(driver: "Driver", calibration: "EarCalibration") -> None:
    from otoloop.live.calibrating import SECOND_LEVEL, start_tone, while_running

    def ask(question: str, default: float | None = None) -> float:
        return while_running(
            driver, lambda: _checked(typer.prompt(question, default, type=float, err=True))
        )

    def pause(instruction: str) -> None:
        note(f"{instruction} Then press Enter.")
        while_running(driver, lambda: len(sys.stdin.readline()))

    for microphone, entry in enumerate(calibration.entries):
        question = f"1. Put the calibrator on the microphone of input {entry.input_channel}."
        calibration.read_calibrator(microphone, ask(f"{question} Its dB SPL", 94))
        while calibration.entries[microphone].mic_in_doubt:
            question = f"   Change the tone's level ({SECOND_LEVEL}). Its dB SPL"
            calibration.read_calibrator(microphone, ask(question))
    pause("2. Put the receiver on the meter's coupler.")
    levels_db_spl = []
    for second, tone in ((False, "A 1 kHz tone"), (True, "A quieter one")):
        start_tone(driver, second)
        levels_db_spl.append(ask(f"   {tone} is playing. The meter's dB SPL"))
        driver.change("probe", None)
    calibration.take_meter_readings(levels_db_spl)
    pause("3. Lay the earpiece in the open, with its dome or mould on.")


def _checked(reading_db_spl: float) -> float:
    low, high = READINGS_DB_SPL
    if not low <= reading_db_spl <= high:
        raise OtoloopError(
            f"A reading must be from {low} to {high} dB SPL, not {reading_db_spl:g}."
        )
    return reading_db_spl
