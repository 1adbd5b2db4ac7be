"""Ending a command well: on a signal, and after the sound server has died."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from otoloop.errors import OtoloopError
from otoloop.live import portaudio

_ENDING = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


def _interrupt() -> None:
    raise KeyboardInterrupt


@contextmanager
def ending_well(stop: Callable[[], None] = _interrupt) -> Iterator[None]:
    """Ctrl-C, SIGTERM and a closed terminal call `stop`, so that the sound can fade out."""
    before = {number: signal.signal(number, lambda *_: stop()) for number in _ENDING}
    try:
        yield
    except OtoloopError as error:
        if not portaudio.abandoned:
            raise
        # An orderly exit would run the libraries' own clean-up, and hang in it.
        sys.stdout.flush()
        print(f"otoloop: {error}", file=sys.stderr, flush=True)
        os._exit(1)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
