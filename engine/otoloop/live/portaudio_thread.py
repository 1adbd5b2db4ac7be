"""The one thread that calls PortAudio.

ASIO and WASAPI are COM objects, which work only on the thread that made them. And once its sound
server has died, a call may never return, so no other thread may be caught in one.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from queue import SimpleQueue
from typing import Any

Calls = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]

CLOSING_S = 1.0

# What calls that never returned may still use. It must never be freed.
abandoned: list[object] = []
_queues: dict[int, Calls] = {}  # by process, since a fork inherits no threads


def call[T](function: Callable[[], T]) -> T:
    return _submit(function).result()


def finish(closing: Callable[[], object]) -> None:
    """If it hangs, leave it and its thread behind."""
    try:
        _submit(closing).result(CLOSING_S)
    except TimeoutError:
        abandoned.append(closing)
        _queues.clear()


def _submit[T](function: Callable[[], T]) -> Future[T]:
    fresh: Calls = SimpleQueue()
    calls = _queues.setdefault(os.getpid(), fresh)
    if calls is fresh:
        threading.Thread(target=_serve, args=[calls], name="otoloop PortAudio", daemon=True).start()
    result: Future[T] = Future()
    calls.put((function, result))
    return result


def _serve(calls: Calls) -> None:
    if sys.platform == "win32":  # PortAudio does this itself, unless another thread started it
        ctypes.windll.ole32.CoInitialize(None)
    while True:
        function, result = calls.get()
        try:
            result.set_result(function())
        except BaseException as error:
            result.set_exception(error)
        del function, result


@contextmanager
def quietly() -> Iterator[None]:
    """Drop what is written to standard error: the ALSA host traces each refusal line by line."""
    with ExitStack() as stack:
        with suppress(OSError):  # there may be no standard error
            stack.callback(os.close, saved := os.dup(2))
            stack.callback(os.dup2, saved, 2)
            stack.callback(os.close, nowhere := os.open(os.devnull, os.O_WRONLY))
            os.dup2(nowhere, 2)
        yield
