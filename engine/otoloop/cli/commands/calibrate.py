"""`otoloop calibrate`: tie one ear's microphones and receiver to dB SPL."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from otoloop.cli import options, rig_options
from otoloop.cli.output import note, print_json
from otoloop.errors import OtoloopError

if TYPE_CHECKING:
    from otoloop.config.real_ear import Curve
    from otoloop.live.calibrating import EarCalibration
    from otoloop.live.driver import Driver
    from otoloop.live.rig import Rig

app = typer.Typer()

WARNING = "Calibration is done OUT OF THE EAR: it plays a tone whose level is not yet known."
SIDES = "left", "right"
COUPLERS = dict.fromkeys(("2cc", "2cm3", "ha2", "603185"), "2cc")
COUPLERS |= dict.fromkeys(("711", "60711", "603184", "earsimulator"), "711")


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
    coupler: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The receiver's: 2cc, or 711 for an ear simulator."),
    ] = None,
    reference_input: Annotated[
        int | None,
        typer.Option(
            min=1, max=256, help="Measure the response: the coupler's microphone is on this input."
        ),
    ] = None,
    response: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Or take the response from a table of Hz and dB."),
    ] = None,
    out_of_ear: Annotated[
        bool, typer.Option("--out-of-ear", help="Confirm that nobody wears the earpiece.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Tie one ear to dB SPL, out of the ear. With no readings given, it asks step by step."""
    from otoloop.config import load_config
    from otoloop.eardrum.reading import read_response
    from otoloop.live import calibrating
    from otoloop.live.ending import ending_well
    from otoloop.live.opening import open_driver
    from otoloop.live.profiles import store_calibration
    from otoloop.live.receiver import measure_response

    if second_meter_db_spl is not None and meter_db_spl is None:
        raise OtoloopError("Give --second-meter-db-spl together with --meter-db-spl.")
    if second_tone and tone_seconds is None:
        raise OtoloopError("Give --second-tone together with --tone-seconds.")
    if reference_input and response:
        raise OtoloopError("Give either --reference-input or --response.")
    if reference_input and meter_db_spl is not None:
        raise OtoloopError(
            "--reference-input needs the earpiece on the coupler, and --meter-db-spl in the open."
            " Run them one after the other."
        )
    on_coupler = reference_input or response or meter_db_spl is not None
    guided = calibrator_db_spl is None and tone_seconds is None and not on_coupler
    if guided and not sys.stdin.isatty():
        raise OtoloopError(
            f"{WARNING} Give --calibrator-db-spl, --tone-seconds, --meter-db-spl,"
            " --reference-input or --response."
        )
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
    coupler = coupler and _coupler(coupler)
    output = one_ear.earpieces()[0].output
    was_711 = any(e.coupler == "711" for e in profile.calibration if e.output_channel == output)
    if on_coupler and was_711 and not coupler:
        raise OtoloopError("This ear was calibrated on a 711 coupler. Name today's: --coupler 711.")
    curve = read_response(response, _side(profile, one_ear)) if response else None
    note(WARNING)
    if not (out_of_ear or (sys.stdin.isatty() and typer.confirm("Is it out?", err=True))):
        raise OtoloopError("Take the earpiece out of the ear, and confirm with --out-of-ear.")

    config = load_config("off", {"microphones": microphones})
    if guided:
        coupler, reference_input = _guide_to_coupler(coupler)
    if reference_input:
        with ending_well():
            curve = measure_response(one_ear, reference_input)
    with ending_well(), open_driver(one_ear, config, calibrated=False) as driver:
        calibration = calibrating.EarCalibration(driver, profile)
        if coupler or on_coupler:
            calibration.name_coupler(coupler or "2cc")
        if curve:
            calibration.take_response(curve)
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
    if guided or on_coupler or coupler or calibrator_db_spl is not None:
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
            f" {entries[0].receiver_db_spl:.1f} dB SPL on the"
            f" {entries[0].coupler or '2cc'} coupler."
        )
        print(_described(entries[0].receiver_response))
        if len(earpieces := profile.earpieces()) > 1:
            for side, (channels, output) in zip(SIDES, earpieces, strict=True):
                print(f"The {side} ear: input {', '.join(map(str, channels))}, output {output}.")
        print(f"Leave the knobs as they are, and run: otoloop live --rig {rig}")


def _one_ear(profile: Rig, ear: str | None) -> Rig:
    earpieces, side = profile.earpieces(), (ear or SIDES[0]).strip().lower()
    if side not in SIDES:
        raise OtoloopError(f"--ear takes left or right, not '{ear}'.")
    if SIDES.index(side) >= len(earpieces):
        raise OtoloopError("This rig has one ear so far. Name the other's --inputs and --outputs.")
    return profile.one_ear(SIDES.index(side))


def _side(profile: Rig, one_ear: Rig) -> str:
    """An ear that the profile does not list yet is placed by its output's number."""
    output, outputs = one_ear.ear_outputs()[0], profile.ear_outputs()
    return SIDES[outputs.index(output) if len(outputs) > 1 else 1 - output % 2]


def _coupler(name: str) -> str:
    letters = re.sub(r"[\W_]|iec", "", name.lower())
    if letters not in COUPLERS:
        raise OtoloopError(f"--coupler takes 2cc, or 711 for an ear simulator, not '{name}'.")
    return COUPLERS[letters]


def _described(response: Curve | None) -> str:
    if response is None:
        return (
            "The receiver's response is not known, so the loud case is assumed. Add it with"
            " --reference-input or --response."
        )
    peak_db, peak_hz = max(zip(response.values_db, response.frequencies_hz, strict=True))
    return (
        f"Its response is known up to {response.frequencies_hz[-1]:.0f} Hz, and is equalised. It"
        f" peaks {peak_db:.1f} dB over 1 kHz, at {peak_hz:.0f} Hz."
    )


def _guide_to_coupler(coupler: str | None) -> tuple[str, int]:
    """The coupler, and the input of its microphone or 0."""
    question = "Which coupler do you have: 2cc, or 711 for an ear simulator"
    coupler = coupler or _coupler(typer.prompt(question, "2cc", err=True))
    question = (
        "If its microphone is on the interface, put the receiver on it, to measure its response."
        " That input's number, or 0"
    )
    return coupler, max(typer.prompt(question, 0, type=int, err=True), 0)


def _guide(driver: Driver, calibration: EarCalibration) -> None:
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
    from otoloop.live.calibration import READINGS_DB_SPL

    low, high = READINGS_DB_SPL
    if not low <= reading_db_spl <= high:
        raise OtoloopError(
            f"A reading must be from {low} to {high} dB SPL, not {reading_db_spl:g}."
        )
    return reading_db_spl
