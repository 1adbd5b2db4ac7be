"""The simulated eardrum of every Clarity listener, through a receiver with two resonances of
10 dB; and what each rule makes audible. Prints Markdown."""

import argparse
import json
from pathlib import Path

import numpy as np

from otoloop.config.real_ear import Curve, between
from otoloop.eardrum.ear import adult_recd_db, adult_reug_db
from otoloop.fitting import fit
from otoloop.fitting.speech_map import speech_maps
from otoloop.live import Rig
from otoloop.live.driver import Driver
from otoloop.live.earpiece import Acoustics
from otoloop.live.routing import route
from otoloop.live.simulated import SimulatedHost
from otoloop.units import from_db, to_db

RATE_HZ, FULL_SCALE_DB_SPL, TONE_DB_SPL = 48_000, 130, 0  # so soft that no limit acts
TONES_HZ = np.unique(np.geomspace(250, 6000, 56).round(-1))


def receiver_db(hz: np.ndarray) -> np.ndarray:
    turns = [(1j * np.r_[1000, hz] / centre, q) for centre, q in ((1300, 4), (3400, 5))]
    gain_db = sum(to_db((s**2 + 10**0.5 * s / q + 1) / (s**2 + s / q + 1)) for s, q in turns)
    return gain_db[1:] - gain_db[0]


def errors_db(config) -> list[float]:
    """Each ear's worst, for a chord through live mode's driver."""
    time_s, phases = np.arange(RATE_HZ // 10) / RATE_HZ, np.random.default_rng(0).random(56)
    chord = np.sin(2 * np.pi * (np.outer(time_s, TONES_HZ) + phases[: len(TONES_HZ)])).sum(1)
    sound = np.sqrt(2) * from_db(TONE_DB_SPL - FULL_SCALE_DB_SPL) * chord
    earpiece = Acoustics([np.zeros(1)], sound, ears=2, listen_s=1)
    known_hz = np.geomspace(160, 12_700, 77)
    own = {"coupler": "2cc", "receiver_response": Curve.of(known_hz, receiver_db(known_hz))}
    own |= {"mic_db_spl": FULL_SCALE_DB_SPL, "receiver_db_spl": FULL_SCALE_DB_SPL}
    entries = [{"device": "host", "input_channel": n, "output_channel": n} | own for n in (1, 2)]
    host = SimulatedHost(earpiece, Rig(calibration=entries))
    with Driver(route(config.updated({"canceller.rule": "off"}), host)) as driver:
        driver.change("mute", False)
        driver.wait(1)
    spectra = np.fft.rfft(earpiece.heard[-len(time_s) :], axis=0)[(TONES_HZ / 10).astype(int)]
    worst = []
    for spectrum, bands in zip(spectra.T, config.fitting.ears.values(), strict=True):
        eardrum = to_db(spectrum * np.sqrt(2) / len(time_s)) + FULL_SCALE_DB_SPL
        eardrum += receiver_db(TONES_HZ) + adult_recd_db(TONES_HZ)
        target = between(TONES_HZ, bands.frequencies_hz, bands.targets.gain_65_db)
        worst.append(np.abs(eardrum - TONE_DB_SPL - adult_reug_db(TONES_HZ) - target).max())
    return worst


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    file = parser.parse_args().data / "audiograms" / "clarity_listeners.json"
    everyone = json.loads(file.read_text()).values()
    errors = np.ravel([errors_db(fit(listener)) for listener in everyone])
    print(
        f"nal-rp, 250 Hz to 6 kHz: {(errors <= 2).sum()} of {len(errors)} ears within 2 dB;"
        f" median {np.median(errors):.1f} dB, worst {errors.max():.1f} dB.\n",
        flush=True,
    )
    print("| Rule | SII at 50 dB SPL | At 65 | At 80 |\n|---|---|---|---|")
    for rule in ("nal-rp", "camfit", "fig6"):
        configs = [fit(listener, rule) for listener in everyone]
        maps = [ear for config in configs for ear in speech_maps(config).values()]
        for name, key in [("unaided", "sii_unaided")] * (rule == "nal-rp") + [(rule, "sii_aided")]:
            means = " | ".join(f"{x:.2f}" for x in np.mean([ear[key] for ear in maps], axis=0))
            print(f"| {name} | {means} |", flush=True)
