"""Threads for work that may wait, so that the server's own thread is always free for a mute."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from otoloop.errors import OtoloopError

MOST_WAITING = 64


class OverloadedError(OtoloopError):
    pass


class Lane:
    """One thread, which takes its jobs in the order given."""

    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, f"otoloop {name}")
        self._waiting = 0

    async def run[T](self, job: Callable[..., T], *arguments: Any) -> T:
        if self._waiting >= MOST_WAITING:
            raise OverloadedError(f"{MOST_WAITING} requests are waiting. Send fewer at a time.")
        self._waiting += 1
        try:
            return await asyncio.wrap_future(self._thread.submit(job, *arguments))
        finally:
            self._waiting -= 1

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
