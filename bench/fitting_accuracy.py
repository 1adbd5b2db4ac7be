"""Every Clarity listener in the test box, and target tables on real speech. Prints Markdown."""

import argparse
import json
from pathlib import Path

import numpy as np
import soundfile

from otoloop.fitting import fit, speech, verify
from otoloop.fitting.rules import RULES
from otoloop.fitting.testbox import Box, band_gains_db

TARGETS = {
    "frequencies": [250, 500, 1000, 2000, 3000, 4000, 6000],
    50: [8, 14, 24, 31, 34, 35, 33],
    65: [4, 9, 17, 23, 26, 27, 25],
    80: [1, 3, 9, 14, 16, 17, 16],
}


def worst(ears, measure):
    values = np.abs(np.concatenate([np.ravel(measure(ear)) for ear in ears]))
    return "-" if np.isnan(values).all() else f"{np.nanmax(values):.1f}"


def listeners(data: Path) -> None:
    everyone = json.loads((data / "audiograms" / "clarity_listeners.json").read_text()).values()
    columns = {
        "Gain error at centres (dB)": lambda e: e.gain_error_db,
        "And between (dB)": lambda e: np.where(e.limited, 0, e.gain_db - e.target_db),
        "Attack error (ms)": lambda e: e.attack_ms - e.set_attack_ms,
        "Release error (ms)": lambda e: e.release_ms - e.set_release_ms,
        "Over the limit (dB)": lambda e: max(e.over_limit_db, 0),
        "Distortion (%)": lambda e: e.distortion_percent,
        "Delay, 1 to 4 kHz (ms)": lambda e: e.compressor_delay_ms[e.speech_range].max(),
    }
    print(f"| Rule | Ears that pass | {' | '.join(columns)} |\n{'|---' * (len(columns) + 2)}|")
    for rule in RULES:
        ears = [ear for listener in everyone for ear in verify(fit(listener, rule)).values()]
        passed = sum(all(check.passed for check in ear.checks) for ear in ears)
        cells = " | ".join(worst(ears, measure) for measure in columns.values())
        print(f"| {rule} | {passed} of {len(ears)} | {cells} |", flush=True)


def with_standard_spectrum(sound: np.ndarray) -> np.ndarray:
    """As a clinic's test signal has, so that talkers differ only in how their level moves."""
    spectrum, hz = np.fft.rfft(sound), np.fft.rfftfreq(len(sound), 1 / 16_000)
    edges = np.geomspace(90, 8001, 20)
    band = np.digitize(hz, edges)
    own = [np.log(np.mean(np.abs(spectrum[band == i]) ** 2)) / 2 for i in range(1, len(edges))]
    flat = spectrum / np.exp(np.interp(hz, np.sqrt(edges[1:] * edges[:-1]), own))
    shaped = np.fft.irfft(flat * speech.spectrum(hz), len(sound))
    return shaped / shaped.std()


def talkers(data: Path) -> None:
    files = sorted((data / "speech").iterdir())[1::2]  # the others tuned the synthetic speech
    sounds = [with_standard_spectrum(soundfile.read(file)[0][:160_000]) for file in files]
    config = fit(TARGETS)
    box, bands = Box(config), config.fitting.left
    hz = bands.frequencies_hz
    print(
        f"\n| Mean of {len(files)} talkers, less target (dB) | {' | '.join(f'{f:g}' for f in hz)} |"
    )
    print("|---" * (len(hz) + 1) + "|")
    for level, target in zip((50, 65, 80), bands.targets.rows, strict=True):
        loud = [sound * 10 ** (level / 20) for sound in sounds]
        gain = np.mean([band_gains_db(x, box.play(x), hz, 16_000)[:, 0] for x in loud], axis=0)
        print(f"| {level} dB SPL | {' | '.join(f'{x:+z.1f}' for x in gain - target)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data
    listeners(folder)
    talkers(folder)
