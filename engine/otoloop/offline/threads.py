"""Share independent work among the cores."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info, threadpool_limits

MOST_THREADS = 4  # each holds a piece in memory


def threads_for(items: int) -> int:
    return min(_blas_threads(), MOST_THREADS, items)


def in_threads[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], blas_threads: int | None = None
) -> Iterator[Result]:
    """In order, and only as far ahead as keeps the threads busy. Unless `blas_threads` says
    otherwise, BLAS gets the cores that are left over."""
    threads = threads_for(len(items))
    if threads <= 1:
        with threadpool_limits(blas_threads):
            yield from map(work, items)
        return
    share = blas_threads or _blas_threads() // threads
    with threadpool_limits(share), ThreadPoolExecutor(threads) as pool:
        running = deque(pool.submit(work, item) for item in items[:threads])
        for item in items[threads:]:
            result = running.popleft().result()
            running.append(pool.submit(work, item))
            yield result
        yield from (future.result() for future in running)


def _blas_threads() -> int:
    """One a core, unless the user or a pool of processes has asked for fewer."""
    return max((pool["num_threads"] for pool in threadpool_info()), default=os.cpu_count() or 1)
