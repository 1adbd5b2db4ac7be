"""Synthetic conversations: read speech cut into turns, and played through measured responses."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from moving_scenes import RATE_HZ, ROOMS, TUNING_TALKERS
from otoloop.acoustics.responses import Responses, load_responses
from otoloop.offline.scene import Arc, make_scene
from otoloop.sound import read_sound

TURNS_S = 1.5, 6
GAPS_S = {"turns": (0, 0.6), "overlaps": (-1.5, 0.3), "pauses": (0.5, 4)}
FADE = 160


@dataclass(frozen=True)
class Conversation:
    room: str  # office or anechoic, in the ears; bte, at four microphones behind them; or laptop
    talkers: int
    seconds: float
    style: str = "turns"  # alternate, for 3.5 s each; or any length and order, with these GAPS_S
    moving: bool = False
    snr_db: float | None = None  # of noise from all round
    noise: str = "pink"  # or a recording in noise/
    behind: bool = False  # every other talker sits behind, at the mirror image of the one before

    def images(self, data: Path, number: int, tuning: bool = False) -> np.ndarray:
        """[talker, frame, microphone] for set `number`, with the noise last if there is any."""
        rng, responses = np.random.default_rng(number), _responses(data, self.room)
        files = sorted((data / "speech").glob("*.flac"))
        files = [file for file in files if file.stem.endswith(TUNING_TALKERS) == tuning]
        speech = [read_sound(x, RATE_HZ)[0][:, 0] for x in rng.permutation(files)[: self.talkers]]
        images = make_scene(self._turns(speech, rng), self._arcs(rng), RATE_HZ, responses).images
        if self.snr_db is None:
            return images
        noise = _noise(data, self.noise, images.shape[1], responses, rng)
        noise *= images.sum(0).std() / noise.std() * 10 ** (-self.snr_db / 20)
        return np.concatenate([images, noise[None]])

    def _turns(self, speech: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        frames = round(self.seconds * RATE_HZ)
        gates, order, start = np.zeros((self.talkers, frames), np.float32), [], 0
        while start < frames - RATE_HZ:
            talker, length_s, gap_s = len(order) % self.talkers, 3.5, 0.0
            if self.style != "alternate":
                length_s = rng.uniform(*TURNS_S)
                gap_s = rng.uniform(*GAPS_S[self.style])
                if len(order) >= self.talkers:
                    talker = (order[-1] + rng.integers(1, self.talkers)) % self.talkers
            turn = gates[talker, start : start + round(length_s * RATE_HZ)]
            edges = np.minimum(np.arange(1, len(turn) + 1), np.arange(len(turn), 0, -1))
            np.maximum(turn, np.minimum(edges / FADE, 1), out=turn)
            start += round(max(length_s + gap_s, 1) * RATE_HZ)
            order.append(talker)
        for gate, words in zip(gates, speech, strict=True):
            gate[gate > 0] *= np.resize(words, np.count_nonzero(gate))
        return gates

    def _arcs(self, rng: np.random.Generator) -> list[Arc]:
        if self.style == "alternate" and not self.moving:
            return [Arc(-30, -30), Arc(40, 40)]
        width = 150 / self.talkers
        centres = rng.permutation(75 - width * (np.arange(self.talkers) + 0.5))
        if self.moving:
            reaches = rng.choice([-1, 1], self.talkers) * width / 3
            speeds = rng.uniform(4, 12, self.talkers)
            return list(map(Arc, centres - reaches, centres + reaches, speeds, strict=True))
        places = 5 * np.round((centres + rng.uniform(-1, 1, self.talkers) * width / 5) / 5)
        if self.behind:
            mirrored = places[: self.talkers // 2 * 2 : 2]
            places[1::2] = np.where(mirrored < 0, -180, 180) - mirrored
        return list(map(Arc, places, places, strict=True))


@cache
def _responses(data: Path, room: str) -> Responses:
    if room == "laptop":
        return _laptop()
    if room in ROOMS:
        return load_responses(data / "brir" / ROOMS[room])
    with np.load(data / "heads" / "bte_anechoic.npz") as head:
        return Responses(head["ir"].astype(np.float32), head["azimuth_deg"].astype(float), RATE_HZ)


def _laptop() -> Responses:
    """Two microphones 8 cm apart, 1.3 m from the talkers, in a simulated room."""
    import pyroomacoustics as pra

    size_m, centre_m, azimuths_deg = [6, 5, 2.8], np.array([2.7, 2.1, 1.2]), np.arange(-90, 91, 5.0)
    walls = pra.Material(pra.inverse_sabine(0.4, size_m)[0])
    room = pra.ShoeBox(size_m, fs=RATE_HZ, materials=walls, max_order=25)
    room.add_microphone_array(centre_m[:, None] + [[0, 0], [0.04, -0.04], [0, 0]])
    for angle in np.radians(azimuths_deg):
        room.add_source(centre_m + 1.3 * np.array([np.cos(angle), np.sin(angle), 0.1]))
    room.compute_rir()
    taps = min(len(response) for responses in room.rir for response in responses)
    impulses = np.array([[response[:taps] for response in x] for x in room.rir], np.float32)
    return Responses(impulses.swapaxes(0, 1), azimuths_deg, RATE_HZ)


def _noise(
    data: Path, name: str, frames: int, responses: Responses, rng: np.random.Generator
) -> np.ndarray:
    """From twelve directions, and from another moment of a recording in each. It repeats every
    16 s."""
    size = 1 << 18
    hz = np.fft.rfftfreq(size, 1 / RATE_HZ)
    spectrum = 0
    for index in np.linspace(0, len(responses.impulses) - 1, 12).astype(int):
        if name == "pink":
            source = np.exp(2j * np.pi * rng.random(len(hz))) / np.sqrt(hz + 100)
        else:
            sound = read_sound(data / "noise" / f"{name}.flac", RATE_HZ)[0][:, 0]
            source = np.fft.rfft(np.resize(np.roll(sound, rng.integers(len(sound))), size))
        spectrum += np.fft.rfft(responses.impulses[index], size) * source
    return np.resize(np.fft.irfft(spectrum).T.astype(np.float32), (frames, responses.microphones))
