"""The benefit in noise, in dB: how far the noise would have to fall to score as the aid does.

python bench/noise_quality.py --data DIR [--measure estoi|haspi|recogniser] [--config directional]

The measures need pystoi, pyclarity, and torch with transformers.
"""

import argparse
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from noise_scenes import COLUMNS, RATE_HZ, SETTLED, SNR_DB, aided, make_case

QUIETER_DB = (-3, 0, 5, 10, 16, 24)
Measure = Callable[[np.ndarray, np.ndarray], float]  # of the direct sound and of what is heard


def estoi(direct: np.ndarray, heard: np.ndarray) -> float:
    from pystoi import stoi

    return stoi(direct, heard, RATE_HZ, extended=True)


def haspi(direct: np.ndarray, heard: np.ndarray) -> float:
    """Version 2, for normal hearing, with the talker at 65 dB SPL."""
    from clarity.evaluator.haspi import haspi_v2
    from clarity.utils.audiogram import Audiogram

    np.random.seed(0)
    normal = Audiogram(np.zeros(6), np.array([250, 500, 1000, 2000, 4000, 6000]))
    return haspi_v2(direct / direct.std(), RATE_HZ, heard / direct.std(), RATE_HZ, normal)[0]


@cache
def transcriber() -> Callable[[np.ndarray], list[str]]:
    import torch
    from transformers import AutoModelForCTC, AutoProcessor

    name = "facebook/wav2vec2-base-960h"
    processor, model = AutoProcessor.from_pretrained(name), AutoModelForCTC.from_pretrained(name)

    @cache
    def words(sound: bytes) -> list[str]:
        samples = np.frombuffer(sound, np.float32)
        with torch.inference_mode():
            logits = model(torch.tensor(samples / samples.std())[None]).logits
        return processor.batch_decode(logits.argmax(-1))[0].split()

    return lambda sound: words(sound.astype(np.float32).tobytes())


def recogniser(direct: np.ndarray, heard: np.ndarray) -> float:
    """The share of the words that it finds in the direct sound that it also finds, in order."""
    from difflib import SequenceMatcher

    said, understood = transcriber()(direct), transcriber()(heard)
    matches = SequenceMatcher(None, said, understood, autojunk=False).get_matching_blocks()
    return sum(match.size for match in matches) / len(said)


def by_ear(measure: Measure, direct: np.ndarray, heard: np.ndarray) -> list[float]:
    return [measure(a, b) for a, b in zip(direct[SETTLED, ::2].T, heard[SETTLED].T, strict=False)]


def cues(direct: np.ndarray, played: np.ndarray) -> list[float]:
    """The change in the talker's level in dB, and in the ears' differences in dB and in µs."""
    from scipy.signal import csd

    direct, played = direct[SETTLED, : 2 * played.shape[1] : 2], played[SETTLED]
    hz, shared = csd(direct, played, RATE_HZ, nperseg=512, axis=0)
    own = csd(direct, direct, RATE_HZ, nperseg=512, axis=0)[1].real
    levels_db = 20 * np.log10(np.abs(shared).sum(0) / own.sum(0))
    low = (hz > 150) & (hz < 1500)
    between = shared[low, 0] * shared[low, -1].conj()
    weights, radians_s = np.abs(between), 2 * np.pi * hz[low]
    late_s = (weights * radians_s * np.angle(between)).sum() / (weights * radians_s**2).sum()
    return [levels_db.mean(), abs(levels_db[0] - levels_db[-1]), abs(1e6 * late_s)]


def main() -> None:
    measures = {measure.__name__: measure for measure in (estoi, haspi, recogniser)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--config", nargs="+", default=["speech-in-noise"])
    parser.add_argument("--measure", choices=measures, default="estoi")
    parser.add_argument("--layouts", nargs="+", choices=COLUMNS, default=list(COLUMNS))
    parser.add_argument("--scenes", nargs="+", choices=SNR_DB, default=list(SNR_DB))
    parser.add_argument("--cases", type=int, default=6)
    options = parser.parse_args()
    measure = measures[options.measure]
    print("scene       config           layout  bare  aided  benefit_db  level_db  ild_db  itd_us")
    for scene in options.scenes:
        cases = [make_case(options.data, scene, index) for index in range(options.cases)]
        bare = [
            [by_ear(measure, x.direct, x.heard(db)[:, ::2]) for db in QUIETER_DB] for x in cases
        ]
        for config, layout in ((c, x) for c in options.config for x in options.layouts):
            paired = layout[2] == "2"
            if scene == "office" if paired else config == "directional":
                continue  # the office's head has no rear microphones, which `directional` needs
            pairs = [(x.direct, aided(x.heard(), config, layout)) for x in cases]
            score = np.mean([max(by_ear(measure, *pair)) for pair in pairs])
            curve = np.array(bare)[..., : int(layout[0])].max(-1).mean(0)
            benefit_db = np.interp(score, np.maximum.accumulate(curve), QUIETER_DB)
            level_db, ild_db, itd_us = np.mean([cues(*pair) for pair in pairs], 0)
            print(
                f"{scene:11} {config:16} {layout:6} {curve[1]:5.2f} {score:6.2f} {benefit_db:11.1f}"
                f" {level_db:9.1f} {ild_db:7.1f} {itd_us:7.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
