"""An endless supply of training examples: sound to keep, and that sound in noise.

There is little recorded noise to train on, so most of it is synthetic. Sounds are costly to make,
so each is remixed many times.
"""

from collections import deque
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import fft, signal

from otoloop.beamformer.excerpts import LENGTH, Excerpts, rms
from otoloop.offline.denoiser.network import RATE_HZ
from otoloop.sound import Samples

POOL, FRESH = 40, 0.3  # sounds that are held of each kind, and the chance of making another
MUSIC, SILENT, CLEAN = 0.09, 0.02, 0.07  # shares of the examples
HZ = fft.rfftfreq(LENGTH, 1 / RATE_HZ).astype(np.float32)
TIME_S = np.arange(LENGTH, dtype=np.float32) / RATE_HZ


class Examples:
    def __init__(
        self, speech: list[Samples], noise: list[Samples], music: list[Samples], seed: int
    ) -> None:
        self.rng, self.music = np.random.default_rng(seed), music
        self.excerpts = Excerpts(speech, noise, self.rng)
        self.pools: dict[str, deque[Samples]] = {}

    def draw(self) -> tuple[Samples, Samples]:
        """What is heard, and what is wanted, at a level of about 1."""
        rng, gain = self.rng, self.excerpts.gain
        kinds = {self._crowd: 0.3, self._knocks: 0.33, self._recorded: 0.4, self._hiss: 0.3}
        kinds[self._machine] = 0.1
        chosen: list[Callable[[], Samples]] = []
        while not chosen:
            chosen = [make for make, chance in kinds.items() if rng.random() < chance]
        noise = np.sum([gain(-7, 7) * self._pooled(make) for make in chosen], 0)
        noise = noise / rms(noise) + gain(-45, -8) * self._pooled(self._hiss)
        wanted = self._wanted()
        snr_db = rng.uniform(20, 60) if rng.random() < CLEAN else rng.triangular(-7, 3, 22)
        parts = np.array([wanted, noise * (10 ** (-snr_db / 20) / rms(noise))], np.float32)
        if rng.random() < 0.15:  # a telephone's band, or a lower sample rate
            band = (rng.uniform(0, 1) ** 3 * 350 < HZ) & (rng.uniform(3300, 8000) > HZ)
            parts = fft.irfft(fft.rfft(parts) * band)
        return parts.sum(0), parts[0]

    def _wanted(self) -> Samples:
        rng, excerpts, chance = self.rng, self.excerpts, self.rng.random()
        if chance < SILENT:
            return np.zeros(LENGTH, np.float32)
        if chance < SILENT + MUSIC and self.music:
            return excerpts.varied(excerpts.excerpt(self.music[rng.integers(len(self.music))]), 2)
        sound = excerpts.speech()
        if rng.random() < 0.25:  # another talker takes over, or joins in
            share = np.clip(10 * (TIME_S - rng.uniform(0.5, 3.5)), 0, 1)
            stays = np.clip(1 - share, rng.random() < 0.2, 1)
            sound[:] = stays * sound + share * excerpts.gain(-7, 3) * excerpts.speech()
        if rng.random() < 0.35:
            sound *= np.clip(30 * abs(TIME_S - rng.uniform(0, 4)) - rng.uniform(5, 30), 0, 1)
        return self._in_room(sound, rng.uniform(-22, -1)) if rng.random() < 0.25 else sound

    def _pooled(self, make: Callable[[], Samples], fresh: float = FRESH) -> Samples:
        pool = self.pools.setdefault(make.__name__, deque(maxlen=POOL))
        if len(pool) < 4 or self.rng.random() < fresh:
            pool.append(make())
        return np.roll(pool[self.rng.integers(len(pool))], self.rng.integers(LENGTH))

    def _crowd(self) -> Samples:
        rng, excerpts = self.rng, self.excerpts
        voices = round(np.exp(rng.uniform(np.log(4), np.log(40))))
        parts = [excerpts.gain(-6, 6) * self._pooled(excerpts.speech, 0.1) for _ in range(voices)]
        return excerpts.varied(self._in_room(np.sum(parts, 0), rng.uniform(-6, 12)), 4)

    def _recorded(self) -> Samples:
        rng, excerpts = self.rng, self.excerpts
        sound = excerpts.excerpt(excerpts.noises[rng.integers(len(excerpts.noises))])
        if rng.random() < 0.2:
            sound = sound[: LENGTH * 5 // 8]  # slower
        sound = excerpts.varied(sound, 5)
        return self._in_room(sound, rng.uniform(-10, 8)) if rng.random() < 0.4 else sound

    def _hiss(self) -> Samples:
        rng = self.rng
        tilt = (1 + HZ / np.float32(np.exp(rng.uniform(3.5, 8)))) ** -rng.uniform(-0.2, 1.6)
        sound = fft.irfft(fft.rfft(self._white()) * tilt) if rng.random() < 0.8 else self._white()
        if rng.random() < 0.4:
            sound = sound * np.exp(self._wander(rng.integers(2, 30)) * rng.uniform(0, 0.7))
        return self.excerpts.varied(sound, rng.uniform(0, 6))

    def _machine(self) -> Samples:
        """A hum or an engine: harmonics of a low pitch that drifts."""
        rng = self.rng
        drift = np.exp(self._wander(rng.integers(2, 5)) * 0.15 * rng.random() ** 3)
        turns = np.cumsum(np.exp(rng.uniform(np.log(15), np.log(130))) * drift / RATE_HZ)
        orders = np.arange(1, rng.integers(6, 50))
        levels = np.exp(rng.normal(0, 1, len(orders)) + 6.3j * rng.random(len(orders)))
        period = fft.irfft(np.r_[0, levels * orders ** -rng.uniform(0, 1.5)], 4096)
        return self.excerpts.varied(period[(turns * 4096).astype(int) % 4096], 4)

    def _knocks(self) -> Samples:
        """Things that are struck, dropped or scraped, from a dull thud to a ringing plate."""
        rng, sound = self.rng, np.zeros(LENGTH, np.float32)
        for _ in range(rng.integers(1, 5)):
            modes, lowest_hz = rng.integers(2, 20), np.exp(rng.uniform(np.log(70), np.log(2500)))
            hz = np.exp(rng.uniform(np.log(lowest_hz), np.log(7900), (modes, 1)))
            decay = np.exp(rng.uniform(np.log(12), np.log(250)) + rng.normal(0, 0.5, (modes, 1)))
            time_s, poles = TIME_S[:4800], (2j * np.pi * hz - decay).astype(np.complex64)
            levels = rng.normal(0, 1, modes) * (lowest_hz / hz[:, 0]) ** rng.uniform(-0.3, 1)
            ring = levels.astype(np.float32) @ np.exp(poles * time_s).imag
            click = self._white()[:4800] * np.exp(-rng.uniform(30, 900) * time_s)
            ring = ring / rms(ring) + click * (self.excerpts.gain(-22, 5) / rms(click))
            force = np.zeros(LENGTH, np.float32)
            for start in rng.integers(LENGTH, size=rng.integers(1, 8)):
                bounces = np.cumsum(rng.exponential(rng.uniform(100, 1200), rng.geometric(0.4)))
                at = (start + bounces.astype(int)) % LENGTH
                force[at] += self.excerpts.gain(-20, 0) * rng.normal(0, 1, len(at))
                if rng.random() < 0.12:
                    scrape = force[start : start + rng.integers(500, 6000)]
                    scrape += 0.015 * np.hanning(len(scrape)) * self._white()[: len(scrape)]
            sound += signal.oaconvolve(force, ring)[:LENGTH]
        return self.excerpts.varied(self._in_room(sound, rng.uniform(-18, 6)), 3)

    def _in_room(self, sound: Samples, echoes_db: float) -> Samples:
        reverberation_s = self.rng.uniform(0.15, 1.0)
        tail = self._white() * np.exp(np.maximum(-6.9 * TIME_S / reverberation_s, -30))
        tail[: self.rng.integers(20, 200)] = 0
        tail *= 10 ** (echoes_db / 20) / np.linalg.norm(tail)
        heard = sound + fft.irfft(fft.rfft(sound) * fft.rfft(tail))
        return np.asarray(heard * (rms(sound) / rms(heard)))

    def _wander(self, knots: int | np.integer) -> Samples:
        values = self.rng.standard_normal(knots)
        return np.interp(TIME_S, np.linspace(0, TIME_S[-1], knots), values).astype(np.float32)

    def _white(self) -> Samples:
        return self._whites[self.rng.integers(len(self._whites) - LENGTH) :][:LENGTH]

    @cached_property
    def _whites(self) -> Samples:
        return self.rng.standard_normal(200 * LENGTH, np.float32)
