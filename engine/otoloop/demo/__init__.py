"""A first run that needs no hardware and no download."""

from pathlib import Path

from otoloop.sound import Samples, read_sound

SPEECH_FILE = Path(__file__).with_name("speech.flac")
SPEECH_CREDIT = (
    "The speech is synthetic: Piper's en_US-ljspeech-medium voice, which was trained on the"
    " public-domain LJ Speech recordings."
)


def speech() -> Samples:
    """Nine seconds of synthetic speech at 16 kHz and −26 dBFS. See `SPEECH_CREDIT`."""
    return read_sound(SPEECH_FILE)[0][:, 0]
