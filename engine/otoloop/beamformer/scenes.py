"""An endless supply of training scenes. Rooms are costly, so each is remixed many times."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import fft, signal

from otoloop.acoustics.head import RATE_HZ, Head
from otoloop.acoustics.room import STEP, Room
from otoloop.beamformer import design
from otoloop.beamformer.excerpts import LENGTH, Excerpts, rms
from otoloop.sound import Samples

ROOMS, USES = 48, 14
COLUMNS = {"2x2": [0, 1, 2, 3], "1x2": [0, 1], "2x1": [0, 2], "1x1": [0]}
MATCHING = signal.butter(1, (200, 600), "bandpass", fs=RATE_HZ)


@dataclass(frozen=True)
class Scene:
    heard: Samples  # [channel, sample]
    wanted: Samples  # [ear, sample]: the talker's direct sound, at a level of about 1
    width_deg: float
    lone: bool  # one talker and nothing else, which the stage leaves alone
    ahead: bool  # the talker is in the beam


@dataclass(frozen=True)
class _Sources:
    """Everything that may sound in one room."""

    width_deg: float
    talkers: list[tuple[Samples, Samples]]  # direct, and as heard
    rivals: list[Samples]
    points: list[Samples]
    crowd: Samples
    diffuse: Samples


class Scenes:
    def __init__(
        self,
        speech: list[Samples],
        noise: list[Samples],
        heads: Callable[[np.random.Generator], Head],
        seed: int,
    ) -> None:
        rng = np.random.default_rng(seed)
        self.excerpts, self.heads, self.rng = Excerpts(speech, noise, rng), heads, rng
        self.rooms: list[_Sources] = []
        self.made = 0
        self.hiss = rng.standard_normal((4, 4 * LENGTH), np.float32)

    def draw(self, layout: str) -> Scene:
        rng = self.rng
        if self.made % USES == 0 or (len(self.rooms) < ROOMS and self.made % 2 == 0):
            self.rooms = [*self.rooms[1 - ROOMS :], self._room()]
        self.made += 1
        room = self.rooms[rng.integers(len(self.rooms))]
        columns = np.array(COLUMNS[layout]) ^ rng.choice((0, 2))  # or its mirror image
        fronts = slice(None, None, int(layout[2]))
        together = 1 + (rng.random() < (0.03 if room.width_deg == design.USUAL_DEG else 0.35))
        chosen = [room.talkers[i] for i in rng.permutation(len(room.talkers))[:together]]
        direct, heard = (_sum(x[columns] for x in parts) for parts in zip(*chosen, strict=True))
        lone, ahead = together == 1 and rng.random() < 0.1, True
        if lone and rng.random() < 0.45:
            heard, ahead = room.rivals[rng.integers(len(room.rivals))][columns], False
        parts = self._noises(room, layout)
        noise = _sum(
            self.excerpts.gain(-5, 5) * np.roll(part[columns], shift, 1) for part, shift in parts
        )
        if not lone and any(shift for _, shift in parts) and rng.random() < 0.12:
            start, end = np.sort(rng.uniform(-0.5, 1.5, 2)) * LENGTH  # the talker stops to listen
            away = np.abs(np.arange(LENGTH) - (start + end) / 2) - (end - start) / 2
            talking = np.clip(away / 800, 0, 1).astype(np.float32)
            direct, heard = direct * talking, heard * talking
        if lone:
            snr_db = rng.uniform(25, 70)
        else:
            snr_db = rng.uniform(-9, 3) if rng.random() < 0.8 else rng.uniform(0, 15)
        heard += noise * (10 ** (-snr_db / 20) / rms(noise))
        heard += (
            self.excerpts.gain(-70, -30)
            * self.hiss[columns, rng.integers(3 * LENGTH) :][:, :LENGTH]
        )
        gains = 10 ** (rng.uniform(-1.3, 1.3, (len(columns), 1)) / 20)
        if layout[2] == "2":  # as the stage matches each rear microphone to its front
            levels = signal.lfilter(*MATCHING, heard[:, :20000]).std(1, keepdims=True)
            gains[1::2] = gains[::2] * levels[::2] / levels[1::2] * self.excerpts.gain(-0.15, 0.15)
        heard, direct = ((x * gains).astype(np.float32) for x in (heard, direct))
        return Scene(heard, direct[fronts], room.width_deg, lone, ahead)

    def _noises(self, room: _Sources, layout: str) -> list[tuple[Samples, int]]:
        """Each with a shift in time. A rival that moves must stay in step with the talker."""
        rng = self.rng
        parts: list[tuple[Samples, int]] = []
        while not parts:
            if rng.random() < (0.25 if layout == "1x1" else 0.45):
                order = rng.permutation(len(room.rivals))[: rng.choice((1, 1, 2, 2, 2, 3))]
                parts += [(room.rivals[index], 0) for index in order]
            point = room.points[rng.integers(len(room.points))]
            for part, chance in ((room.crowd, 0.35), (room.diffuse, 0.3), (point, 0.25)):
                if rng.random() < chance:
                    parts.append((part, int(rng.integers(LENGTH))))
        return parts

    def _room(self) -> _Sources:
        rng = self.rng
        room = Room(self._microphones(self.heads(rng)), rng.uniform(0.08, 0.8), rng)
        width_deg = design.USUAL_DEG
        if rng.random() < 0.2:
            width_deg = min(rng.uniform(design.NARROWEST_DEG, 210), design.WIDEST_DEG)
        edge, turn, swing = width_deg / 2, np.zeros(()), 0.0
        if rng.random() < 0.25:
            swing = rng.uniform(0.3, 0.8) * min(edge, 40)
            turn = swing * np.sin(np.linspace(0, 2 * np.pi, LENGTH // STEP) + rng.uniform(0, 7))
        talkers = []
        for _ in range(4):
            reach = edge - swing if width_deg != design.USUAL_DEG or rng.random() < 0.3 else 11
            sound = self.excerpts.speech()
            direct = room.direct(sound, rng.uniform(-reach, reach) + turn)
            heard = direct + room.echoes(sound, rng.uniform(-13, -2))
            talkers.append((direct / rms(heard), heard / rms(heard)))

        def aside(sound: Samples, least_deg: float, echoes_db: float) -> Samples:
            heard = room.heard(sound, rng.uniform(least_deg, 360 - least_deg) + turn, echoes_db)
            return heard / rms(heard)

        def around(sounds: list[Samples], echoes_db: float) -> Samples:
            total = _sum(aside(sound, 0, echoes_db) * self.excerpts.gain(-3, 3) for sound in sounds)
            return np.asarray(total / rms(total))

        rivals = [aside(self.excerpts.speech(), edge + 12, rng.uniform(-9, 1)) for _ in range(3)]
        points = [aside(self.excerpts.noise(), 30, rng.uniform(-8, 3)) for _ in range(2)]
        voices = [self.excerpts.speech() for _ in range(rng.integers(4, 9))]
        if rng.random() < 0.4:  # a murmur
            voices = [_sum(np.roll(v, rng.integers(LENGTH)) for v in voices[:3]) for _ in voices]
        steady = self.excerpts.noise(steady=True)
        copies = [np.roll(steady, rng.integers(LENGTH)) for _ in range(6)]
        crowd, diffuse = around(voices, rng.uniform(2, 8)), around(copies, rng.uniform(2, 8))
        return _Sources(width_deg, talkers, rivals, points, crowd, diffuse)

    def _microphones(self, head: Head) -> Head:
        """Real microphones differ a little in phase, and in level by frequency."""
        taps = head.responses.shape[2]
        hz, spread = fft.rfftfreq(taps, 1 / RATE_HZ), self.rng.uniform(0, 1) ** 2
        lag_s, tilt, corner_hz = self.rng.normal(0, spread, (3, 4, 1)) * [[[3e-6]], [[0.08]], [[5]]]
        errors = np.exp(-2j * np.pi * hz * lag_s + tilt * hz / 8000 + corner_hz / (1j * hz + 100))
        responses = fft.irfft(fft.rfft(head.responses) * errors, taps)
        return Head(head.directions, responses.astype(np.float32))


def _sum(sounds: Iterable[Samples]) -> Samples:
    return reduce(np.add, sounds)
