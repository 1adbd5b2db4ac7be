"""Aids with nothing but a stage in them, and sounds to play to them."""

import numpy as np

from otoloop import Engine, load_config
from otoloop.acoustics.head import Head, typical_head
from otoloop.acoustics.room import Room
from otoloop.demo import speech
from otoloop.demo.restaurant import restaurant

RATE_HZ = 16_000
HEAD = Head.of(typical_head(2))
LAYOUTS = ["2x2", "1x2", "2x1", "1x1"]
SETTLED = slice(2 * RATE_HZ, None)


def aid(layout="2x2", stage="speech-in-noise", settings=None, **options):
    ears, microphones = map(int, layout.split("x"))
    plain = {"ears": ears, "microphones": microphones, "forward.gain_db": 0, "guard.enabled": False}
    plain |= {"stages": [{"stage": stage, **options}], "forward.delay_ms": 5}
    return Engine(load_config("off", plain | (settings or {})), round_trip=32)


def through(engine, heard):
    """[sample, ear], in step with what was heard."""
    padded = np.pad(heard, [(0, engine.delays.forward), (0, 0)]).astype(np.float32)
    played = engine.process(padded if padded.shape[1] > 1 else padded[:, 0])
    return played.reshape(len(padded), -1)[engine.delays.forward :]


def table(layout="2x2", seconds=5):
    """The restaurant as [sample, channel], and the talker's direct sound as [sample, ear]."""
    ears, microphones = map(int, layout.split("x"))
    made, kept = restaurant(ears, microphones), slice(round(seconds * RATE_HZ))
    return made.heard[kept].copy(), made.direct[kept, ::microphones]


def room(reverberation_s=0.3):
    return Room(HEAD, reverberation_s, np.random.default_rng(0))


def voice(seconds=4):
    return speech()[: round(seconds * RATE_HZ)] / 2


def level_db(sound, reference):
    return 10 * np.log10(np.mean(sound[SETTLED] ** 2, 0) / np.mean(reference[SETTLED] ** 2, 0))


def share_and_snr_db(played, direct):
    """For each ear: how much of the talker is in the sound, and that over the rest."""
    played, direct = played[SETTLED], direct[SETTLED]
    share = (played * direct).sum(0) / (direct**2).sum(0)
    snr = (share**2 * direct**2).sum(0) / ((played - share * direct) ** 2).sum(0)
    return 20 * np.log10(share), 10 * np.log10(snr)


def improvement_db(played, heard, direct):
    fronts = heard[:, :: heard.shape[1] // direct.shape[1]]
    return share_and_snr_db(played, direct)[1] - share_and_snr_db(fronts, direct)[1]
