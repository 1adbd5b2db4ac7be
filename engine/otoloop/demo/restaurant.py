"""A synthetic restaurant on a modelled head. Every voice in it is the demo's, at another pitch."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import fft

from otoloop.acoustics.head import RATE_HZ, Head, typical_head
from otoloop.acoustics.noises import clatter
from otoloop.acoustics.room import Room
from otoloop.demo import speech
from otoloop.sound import Samples

SNR_DB = -3
RMS = 0.02


@dataclass(frozen=True)
class Restaurant:
    """Each is [sample, channel] at 16 kHz, with the left ear's microphones first."""

    heard: Samples
    direct: Samples  # the talker ahead, without the room


@cache
def restaurant(ears: int = 2, microphones: int = 2) -> Restaurant:
    """A talker ahead, another at the next table, a crowd and dishes."""
    rng, voice = np.random.default_rng(0), speech()
    voice = np.pad(voice, (0, fft.next_fast_len(len(voice), real=True) - len(voice)))
    room = Room(Head.of(typical_head(microphones)), 0.5, rng)

    def other(speed: float) -> Samples:
        played = np.arange(len(voice)) * speed + rng.integers(len(voice))
        return np.interp(played, np.arange(len(voice)), voice, period=len(voice)).astype(np.float32)

    direct = room.direct(voice, 0)
    talker = direct + room.echoes(voice, -7)
    noise = 2 * room.heard(other(0.72), -110, -2)
    noise += room.around(other(0.62) + other(0.85) + other(1.12), 4) / 1.5
    noise += room.heard(clatter(len(voice), RATE_HZ, rng) * voice.std(), 140, 0)
    heard = talker + noise * (talker.std() / noise.std() * 10 ** (-SNR_DB / 20))
    scaled = (x[: ears * microphones].T * (RMS / heard.std()) for x in (heard, direct))
    return Restaurant(*(np.ascontiguousarray(x, np.float32) for x in scaled))
