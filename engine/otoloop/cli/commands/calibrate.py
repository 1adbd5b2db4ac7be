"""`otoloop calibrate`: tie one ear's microphone and receiver to dB SPL."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from otoloop.cli import options, rig_options
from otoloop.cli.output import note, print_json
from otoloop.errors import OtoloopError

app = typer.Typer()

WARNING = "Calibration is done OUT OF THE EAR: it plays a tone whose level is not yet known."
READINGS_DB_SPL = 40, 140


@app.command("calibrate")
def calibrate_command(
    rig: Annotated[Path, typer.Option(metavar="FILE", help="The profile to update, or to make.")],
    device: rig_options.Device = None,
    calibrator_db_spl: Annotated[
        float | None, typer.Option(help="A calibrator of this level is on the microphone now.")
    ] = None,
    tone_seconds: Annotated[
        float | None, typer.Option(help="Only play the test tone, to read a meter by.")
    ] = None,
    meter_db_spl: Annotated[
        float | None, typer.Option(help="What the meter read. The earpiece lies in the open now.")
    ] = None,
    out_of_ear: Annotated[
        bool, typer.Option("--out-of-ear", help="Confirm that nobody wears the earpiece.")
    ] = False,
    output_device: rig_options.OutputDevice = None,
    host_api: rig_options.HostApi = None,
    rate: rig_options.Rate = None,
    block: rig_options.Block = None,
    inputs: rig_options.Inputs = None,
    outputs: rig_options.Outputs = None,
    json: options.Json = False,
) -> None:
    """Tie one ear to dB SPL, out of the ear. With no readings given, it asks step by step."""
    from otoloop.config import load_config
    from otoloop.live import calibrating
    from otoloop.live.ending import ending_well
    from otoloop.live.opening import open_driver
    from otoloop.live.rig import EarCalibration, store_calibration
    from otoloop.settings import validated

    guided = calibrator_db_spl is None and meter_db_spl is None and tone_seconds is None
    if guided and not sys.stdin.isatty():
        raise OtoloopError(f"{WARNING} Give --calibrator-db-spl, --tone-seconds or --meter-db-spl.")
    if tone_seconds is not None and not 0 < tone_seconds <= calibrating.LONGEST_TONE_S:
        raise OtoloopError(f"--tone-seconds takes up to {calibrating.LONGEST_TONE_S}.")
    for reading in (calibrator_db_spl, meter_db_spl):
        if reading is not None:
            _checked(reading)
    existing = str(rig.resolve()) if rig.exists() else None
    profile = rig_options.load(
        existing,
        device=device,
        output_device=output_device,
        host_api=host_api,
        rate=rate,
        block=block,
        inputs=inputs,
        outputs=outputs,
    )
    note(WARNING)
    if not (out_of_ear or (sys.stdin.isatty() and typer.confirm("Is it out?", err=True))):
        raise OtoloopError("Take the earpiece out of the ear, and confirm with --out-of-ear.")

    uncalibrated = profile.model_copy(update={"calibration": ()})
    with ending_well(), open_driver(uncalibrated, load_config("off")) as driver:
        ear = driver.routing.ears[0]
        entry = EarCalibration(
            device=driver.routing.device.name,
            input_channel=ear.input_channel,
            output_channel=ear.output_channel,
        )
        values = next(
            (e for e in profile.calibration if e.place == entry.place), entry
        ).model_dump()

        def ask(question: str, default: float | None = None) -> float:
            return calibrating.while_running(
                driver, lambda: _checked(typer.prompt(question, default, type=float, err=True))
            )

        def pause(instruction: str) -> None:
            note(f"{instruction} Then press Enter.")
            calibrating.while_running(driver, lambda: len(sys.stdin.readline()))

        if guided:
            calibrator_db_spl = ask("1. Put the calibrator on the microphone. Its dB SPL", 94)
        if calibrator_db_spl is not None:
            values["mic_db_spl"] = round(calibrator_db_spl - calibrating.calibrator_dbfs(driver), 2)
        if guided:
            pause("2. Put the receiver on the meter's coupler.")
            calibrating.start_tone(driver)
            meter_db_spl = ask("   A 1 kHz tone is playing. The meter's dB SPL")
            driver.change("probe", None)
            pause("3. Lay the earpiece in the open, with its dome or mould on.")
        elif tone_seconds:
            note(f"Playing 1 kHz at {calibrating.tone_dbfs(driver):g} dBFS. Read the meter.")
            calibrating.start_tone(driver)
            driver.wait(tone_seconds)
        if meter_db_spl is not None:
            values["receiver_db_spl"] = round(meter_db_spl - calibrating.tone_dbfs(driver), 2)
            values["probe_return_db"] = round(calibrating.probe_return_db(driver), 2)

    entry = validated(EarCalibration, values, "These readings cannot be right")
    if calibrator_db_spl is not None or meter_db_spl is not None:
        store_calibration(rig, profile, entry)
    complete = entry.mic_db_spl is not None and entry.receiver_db_spl is not None
    if json:
        print_json({"rig": rig, "calibrated": complete} | entry.model_dump())
    elif complete:
        print(
            f"An RMS of 1 is {entry.mic_db_spl:.1f} dB SPL at the microphone and"
            f" {entry.receiver_db_spl:.1f} dB SPL at the receiver. Leave the knobs as they are,"
            f" and run: otoloop live --rig {rig}"
        )
    else:
        wanted = {"--calibrator-db-spl": entry.mic_db_spl, "--meter-db-spl": entry.receiver_db_spl}
        missing = " and ".join(option for option, value in wanted.items() if value is None)
        print(f"Not calibrated yet: run this again with {missing}.")


def _checked(reading_db_spl: float) -> float:
    low, high = READINGS_DB_SPL
    if not low <= reading_db_spl <= high:
        raise OtoloopError(
            f"A reading must be from {low} to {high} dB SPL, not {reading_db_spl:g}."
        )
    return reading_db_spl
