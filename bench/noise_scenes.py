"""Noisy scenes on a measured head, and in a measured room. None of it is in the training."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from otoloop import Engine, load_config
from otoloop.acoustics.geometry import pointing
from otoloop.acoustics.head import Head
from otoloop.acoustics.responses import load_responses
from otoloop.acoustics.room import STEP, Room
from otoloop.sound import read_sound

RATE_HZ = 16_000
LENGTH, SETTLED = 10 * RATE_HZ, slice(2 * RATE_HZ, None)
COLUMNS = {"2x2": [0, 1, 2, 3], "1x2": [0, 1], "2x1": [0, 2], "1x1": [0]}
SNR_DB = {"restaurant": -3, "rivals": -6, "kitchen": -6, "street": -6, "turning": -3, "office": -3}
REVERBERATION_S = {"restaurant": 0.6, "rivals": 0.35, "kitchen": 0.45, "street": 0.1}


@dataclass(frozen=True)
class Case:
    """Each is [sample, channel]."""

    direct: np.ndarray
    talker: np.ndarray
    noise: np.ndarray

    def heard(self, quieter_db: float = 0) -> np.ndarray:
        return self.talker + self.noise * np.float32(10 ** (-quieter_db / 20))


def make_case(data: Path, scene: str, index: int) -> Case:
    rng = np.random.default_rng([index, list(SNR_DB).index(scene)])

    def part(file: Path) -> np.ndarray:
        sound = read_sound(file, RATE_HZ)[0][:, 0]
        return np.resize(np.roll(sound, rng.integers(len(sound))), LENGTH) / sound.std()

    wanted, *others = map(part, rng.permutation(sorted((data / "speech").glob("*.flac")))[:10])
    if scene == "office":
        return _levelled(*_office(data, wanted, others, rng), SNR_DB[scene])
    with np.load(data / "heads" / "bte_anechoic.npz") as file:
        head = Head(pointing(file["azimuth_deg"]), file["ir"])
    room = Room(head, REVERBERATION_S.get(scene, 0.45), rng)
    seconds = np.arange(0, LENGTH, STEP) / RATE_HZ
    turn_deg = 25 * np.sin(np.pi * seconds / 2) if scene == "turning" else 0
    direct = room.direct(wanted, rng.uniform(-10, 10) + turn_deg)
    rivals = others[: {"rivals": 2, "turning": 1}.get(scene, 0)]
    noise = sum(room.heard(sound, rng.uniform(50, 310) + turn_deg, -3) for sound in rivals)
    if scene in ("restaurant", "turning"):
        noise += sum(room.heard(sound, rng.uniform(0, 360), 5) for sound in others[1:]) / 5
    if scene in ("restaurant", "street"):
        name = "street" if scene == "street" else "restaurant_babble"
        noise += room.around(part(data / "noise" / f"{name}.flac")) / 6
    if scene == "kitchen":
        noise += room.heard(part(data / "noise" / "kitchen_dishes.flac"), rng.uniform(50, 310), 0)
    return _levelled(direct, direct + room.echoes(wanted, -7), noise, SNR_DB[scene])


def _office(data: Path, wanted: np.ndarray, others: list, rng: np.random.Generator) -> tuple:
    """Another head, with one microphone in each ear, and two rivals."""
    from scipy.signal import fftconvolve

    office = load_responses(data / "brir" / "surrey_room_a.npz")

    def heard(sound: np.ndarray, azimuth_deg: float, direct: bool = False) -> np.ndarray:
        response = office.impulses[np.abs(office.azimuths_deg - azimuth_deg).argmin()]
        response = response[:, : np.abs(response[0]).argmax() + 40] if direct else response
        return np.repeat(fftconvolve(sound[None], response, axes=1)[:, :LENGTH], 2, 0)

    noise = heard(others[0], rng.uniform(50, 90)) + heard(others[1], -rng.uniform(50, 90))
    return heard(wanted, 0, direct=True), heard(wanted, 0), noise


def _levelled(direct: np.ndarray, talker: np.ndarray, noise: np.ndarray, snr_db: float) -> Case:
    gain = 0.005 / talker[::2].std()
    noise = noise * 0.005 / noise[::2].std() / 10 ** (snr_db / 20)
    noise += 5e-5 * np.random.default_rng(0).standard_normal(noise.shape)
    return Case(*(x.T.astype(np.float32) for x in (gain * direct, gain * talker, noise)))


def aided(heard: np.ndarray, preset: str, layout: str) -> np.ndarray:
    """[sample, ear], in step with what was heard."""
    ears, microphones = map(int, layout.split("x"))
    rig = {"ears": ears, "microphones": microphones, "forward.gain_db": 0, "canceller.rule": "off"}
    engine = Engine(load_config(preset, rig), round_trip=32)
    played = engine.process(heard[:, COLUMNS[layout]].squeeze()).reshape(len(heard), ears)
    return np.roll(played, -engine.delays.forward, 0)
