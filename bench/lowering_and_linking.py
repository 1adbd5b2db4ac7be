"""Frequency lowering and linked compression on real speech. Prints Markdown."""

import argparse
from pathlib import Path

import numpy as np
from scipy.signal import fftconvolve, spectrogram, welch

from canceller_data import playlist
from otoloop import Engine, load_config
from otoloop.fitting import fit
from otoloop.sound import read_sound
from otoloop.units import from_db, power_to_db

RATE, ROUND_TRIP, SPEECH_DBFS = 16_000, 32, -50  # 65 dB SPL
LOSS = [40, 45, 50, 55, 60, 65]
AUDIOGRAM = {"frequencies": [250, 500, 1000, 2000, 4000, 6000], "left": LOSS, "right": LOSS}


def played(config, mic):
    engine = Engine(config, ROUND_TRIP, fade_in=False)
    delay = engine.delays.forward
    return engine.process(np.pad(mic, [(0, delay)] + [(0, 0)] * (mic.ndim - 1)))[delay:]


def band_db(sound, low_hz, high_hz):
    hz, power = welch(sound, RATE, nperseg=1024, axis=0)
    return power_to_db(power[(hz >= low_hz) & (hz < high_hz)].sum(axis=0))


def lowered(speech, start_hz, ratio):
    stage = {"stage": "frequency-lowering", "start_hz": start_hz, "ratio": ratio}
    return played(load_config("off", {"forward.gain_db": 0, "stages": [stage]}), speech)


def lowering(talkers):
    print("| start_hz | ratio | 4 to 8 kHz lands at | Level there | Left above | Error below |")
    print("|---" * 6 + "|")
    for start_hz, ratio in (1500, 3), (2000, 2), (3000, 2):
        low_hz, high_hz = start_hz * (np.array([4000, 8000]) / start_hz) ** (1 / ratio)
        figures = []
        for speech in talkers:
            output, below = lowered(speech, start_hz, ratio), (0, 0.8 * start_hz)
            figures.append(
                [
                    band_db(output, low_hz, high_hz) - band_db(speech, 4000, 8000),
                    band_db(output, 1.1 * high_hz, 8000) - band_db(speech, 1.1 * high_hz, 8000),
                    band_db(output - speech, *below) - band_db(speech, *below),
                ]
            )
        cells = " | ".join(f"{db:.1f} dB" for db in np.median(figures, axis=0))
        print(f"| {start_hz} | {ratio} | {low_hz:.0f} to {high_hz:.0f} Hz | {cells} |")


def linking(speech, head):
    print("\n| Azimuth | At the microphones | Not linked | Linked |\n" + "|---" * 4 + "|")
    config = fit(AUDIOGRAM, "fig6", config="off")
    fronts = dict(zip(head["azimuth_deg"], head["ir"][:, ::2], strict=True))
    scale = from_db(SPEECH_DBFS) / fftconvolve(speech, fronts[0][0]).std()
    for azimuth in 30, 60, 90:
        mic = scale * fftconvolve(speech[:, None], fronts[azimuth].T, axes=0)
        aided = [played(config.updated({"fitting.linked": on}), mic) for on in (False, True)]
        octaves = [(hz / np.sqrt(2), hz * np.sqrt(2)) for hz in (2000, 4000)]
        differences = [[-np.diff(band_db(x, *band))[0] for band in octaves] for x in (mic, *aided)]
        cells = " | ".join(f"{low:.1f}, {high:.1f}" for low, high in differences)
        print(f"| {azimuth}° | {cells} |")


def draw(speech, file):
    from matplotlib.figure import Figure

    figure = Figure((9, 3), layout="constrained")
    sounds = {"Speech": speech, "start_hz: 2000, ratio: 2": lowered(speech, 2000, 2)}
    for axes, (title, sound) in zip(
        figure.subplots(1, 2, sharey=True), sounds.items(), strict=True
    ):
        hz, seconds, power = spectrogram(sound, RATE, "hann", 256, 192)
        axes.pcolormesh(seconds, hz / 1000, power_to_db(power), vmin=-125, vmax=-70, cmap="magma")
        axes.set(title=title, xlabel="Time (s)")
    figure.axes[0].set_ylabel("Frequency (kHz)")
    figure.savefig(file, dpi=80)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--picture", type=Path, help="Also draw spectrograms into this file.")
    arguments = parser.parse_args()
    files = sorted((arguments.data / "speech").glob("*.flac"))
    talkers = [read_sound(file, RATE)[0][:, 0] for file in files]
    talkers = [speech * from_db(SPEECH_DBFS) / speech.std() for speech in talkers]
    lowering(talkers)
    head = np.load(arguments.data / "heads" / "bte_anechoic.npz")
    linking(playlist(arguments.data / "speech", 0, 60), head)
    if arguments.picture:
        draw(talkers[0][: 3 * RATE], arguments.picture)
