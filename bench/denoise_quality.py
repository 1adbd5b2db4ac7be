"""The gain in SI-SDR on 8 s of each held-out talker at 5 dB SNR, with the noise never given."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from offline_data import RATE_HZ, parser, print_table, read, talkers
from otoloop import offline
from otoloop.metrics.separation import si_sdr

LENGTH, SNR_DB = 8 * RATE_HZ, 5
NOISES = {"Street": "street", "Kitchen": "kitchen_dishes", "Babble": "restaurant_babble"}


def gain_db(speech: list[np.ndarray], noise: np.ndarray, method: str, options) -> float:
    gains = []
    starts = np.linspace(len(noise) // 2, len(noise) - LENGTH, len(speech)).astype(int)
    for talker, start in zip(speech, starts, strict=True):  # the noise's first half tuned
        clean, part = talker[:LENGTH], noise[start : start + LENGTH]
        noisy = clean + part * clean.std() / part.std() * 10 ** (-SNR_DB / 20)
        denoised = next(iter(offline.run(method, noisy, RATE_HZ, **options).values()))
        gains.append(si_sdr(clean, denoised) - si_sdr(clean, noisy))
    return float(np.mean(gains))


if __name__ == "__main__":
    data = parser(__doc__).parse_args().data
    training, held_out = talkers(data)
    noises = {"White": np.random.default_rng(1).normal(size=4 * LENGTH)}
    noises |= {label: read(data / "noise" / f"{name}.flac") for label, name in NOISES.items()}
    with TemporaryDirectory() as folder:
        atoms, spectra = Path(folder) / "atoms.npz", Path(folder) / "spectra.npz"
        offline.learn_dictionary(training, RATE_HZ).save(atoms)
        offline.learn_nmf([np.concatenate(training)], RATE_HZ).save(spectra)
        methods = {
            "`denoise`": ("denoise", {}),
            "`denoise`, `knocks=keep`": ("denoise", {"knocks": "keep"}),
            "`denoise`, learned dictionary": ("denoise", {"model": atoms}),
            "`denoise`, learned dictionary, OMP": ("denoise", {"model": atoms, "coder": "omp"}),
            "`complex-nmf`, speech model, learned noise": ("complex-nmf", {"model": spectra}),
        }
        rows = [
            [label, *(f"{gain_db(held_out, noise, *recipe):.1f}" for noise in noises.values())]
            for label, recipe in methods.items()
        ]
    print_table(["Gain in SI-SDR (dB)", *noises], rows)
