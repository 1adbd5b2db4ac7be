"""The gain in SI-SDR on 8 s of each held-out talker at 5 dB SNR, with the noise never given."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pystoi import stoi

import denoise_peers
from offline_data import RATE_HZ, parser, print_table, read, talkers
from otoloop import offline
from otoloop.metrics.separation import si_sdr

RMS = 0.05
LENGTH, SNR_DB = 8 * RATE_HZ, 5
NOISES = {"Street": "street", "Kitchen": "kitchen_dishes", "Babble": "restaurant_babble"}


def gains(speech: list[np.ndarray], noise: np.ndarray, denoise) -> str:
    """In SI-SDR, and in ESTOI as points of 100."""
    rows = []
    starts = np.linspace(len(noise) // 2, len(noise) - LENGTH, len(speech)).astype(int)
    for talker, start in zip(speech, starts, strict=True):  # the noise's first half tuned
        clean, part = RMS * talker[:LENGTH], noise[start : start + LENGTH]
        noisy = (clean + part * clean.std() / part.std() * 10 ** (-SNR_DB / 20)).astype(np.float32)
        before, after = (
            np.array([si_sdr(clean, x), 100 * stoi(clean, x, RATE_HZ, extended=True)])
            for x in (noisy, denoise(noisy))
        )
        rows.append(after - before)
    return "{:.1f} ({:+.0f})".format(*np.mean(rows, axis=0))


def ours(method: str, **options):
    return lambda noisy: next(iter(offline.run(method, noisy, RATE_HZ, **options).values()))


def learned(training: list[np.ndarray], folder: Path) -> dict:
    atoms, spectra = folder / "atoms.npz", folder / "spectra.npz"
    offline.learn_dictionary(training, RATE_HZ).save(atoms)
    offline.learn_nmf([np.concatenate(training)], RATE_HZ).save(spectra)
    return {
        "`dictionary`, learned atoms": ours("dictionary", model=atoms),
        "`complex-nmf`, speech model, learned noise": ours("complex-nmf", model=spectra),
    }


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument(
        "--methods", nargs="*", default=["denoise", "dictionary", "speech-in-noise"]
    )
    options.add_argument("--learned", action="store_true", help="Also with models of speech.")
    options.add_argument("--rnnoise", type=Path, metavar="LIBRARY", help="Its shared library.")
    options.add_argument("--gtcrn", type=Path, metavar="DIR", help="A copy of its repository.")
    arguments = options.parse_args()
    training, held_out = talkers(arguments.data)
    noises = {"White": np.random.default_rng(1).normal(size=4 * LENGTH)}
    noises |= {x: read(arguments.data / "noise" / f"{name}.flac") for x, name in NOISES.items()}
    methods = {f"`{name}`": ours(name) for name in arguments.methods}
    if arguments.rnnoise:
        methods["RNNoise"] = partial(denoise_peers.rnnoise, arguments.rnnoise)
    if arguments.gtcrn:
        methods["GTCRN"] = denoise_peers.gtcrn(arguments.gtcrn)
    with TemporaryDirectory() as folder:
        methods |= learned(training, Path(folder)) if arguments.learned else {}
        rows = [
            [label, *(gains(held_out, noise, method) for noise in noises.values())]
            for label, method in methods.items()
        ]
    print_table(["Gain in SI-SDR, dB (in ESTOI)", *noises], rows)
