"""Single key presses from a terminal."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

if sys.platform == "win32":
    import msvcrt

    @contextmanager
    def key_reader() -> Iterator[Callable[[float], str]]:
        """Yield a function that waits up to some seconds for a key, and returns it or ''."""

        def read(seconds: float) -> str:
            if not msvcrt.kbhit():
                time.sleep(seconds)
                return ""
            key = msvcrt.getwch()
            return "" if key in "\x00\xe0" and msvcrt.getwch() else key

        yield read

else:
    import select
    import termios
    import tty

    @contextmanager
    def key_reader() -> Iterator[Callable[[float], str]]:
        """Yield a function that waits up to some seconds for a key, and returns it or ''."""
        terminal = sys.stdin.fileno()

        def read(seconds: float) -> str:
            if not select.select([terminal], [], [], seconds)[0]:
                return ""
            keys = os.read(terminal, 4096).decode(errors="ignore")
            # A held key and the next, but not an arrow's code, nor pasted text.
            return keys[-1:] if len(set(keys[:-1])) <= 1 and "\x1b" not in keys else ""

        modes = termios.tcgetattr(terminal)
        tty.setcbreak(terminal)
        try:
            yield read
        finally:
            with suppress(termios.error):  # the terminal may have been closed
                termios.tcsetattr(terminal, termios.TCSAFLUSH, modes)
