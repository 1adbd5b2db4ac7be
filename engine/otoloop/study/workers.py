"""Runs jobs on this machine's cores or on a Dask cluster, and yields each as it ends."""

from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from importlib import import_module
from importlib.util import find_spec
from itertools import islice

from joblib import Parallel, cpu_count, delayed
from joblib.externals.loky import get_reusable_executor

from otoloop.errors import OtoloopError
from otoloop.study.jobs import Job, Outcome, run_job

CRASHED = "The process that ran it crashed, or ran out of memory."
CONNECT_S = 10

Finished = Iterator[tuple[str, Outcome]]


def run_here(jobs: dict[str, Job], processes: int | None) -> Finished:
    """A crash takes down every run under way, so those are then tried one at a time."""
    pending, processes = dict(jobs), min(processes or cpu_count(), len(jobs))
    if any(job.runs_own_code for job in jobs.values()):
        get_reusable_executor().shutdown()  # idle workers may hold code that has changed since
    while pending:
        try:
            for key, outcome in _in_parallel(dict(pending), processes):
                del pending[key]
                yield key, outcome
        except BrokenExecutor:
            for key in list(islice(pending, 3 * processes)):
                try:
                    yield from _in_parallel({key: pending.pop(key)}, 2)
                except BrokenExecutor:
                    yield key, Outcome(error=CRASHED)


def run_on_cluster(jobs: dict[str, Job], scheduler: str) -> Finished:
    if not find_spec("distributed"):
        raise OtoloopError("A cluster needs Dask: pip install distributed")
    dask = import_module("distributed")

    try:
        client = dask.Client(scheduler, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OtoloopError(f"No Dask scheduler answers at {scheduler} ({error}).") from None
    with client:
        keys = dict(zip(client.map(run_job, list(jobs.values()), pure=False), jobs, strict=True))
        for future in dask.as_completed(keys, loop=client.loop):
            if future.cancelled():
                raise OtoloopError("The cluster went away. The finished runs are kept.")
            fault = future.exception()
            yield keys.pop(future), Outcome(error=repr(fault)) if fault else future.result()


def _in_parallel(jobs: dict[str, Job], processes: int) -> Finished:
    parallel = Parallel(processes, return_as="generator_unordered", batch_size=1)
    yield from parallel(delayed(_keyed)(key, job) for key, job in jobs.items())


def _keyed(key: str, job: Job) -> tuple[str, Outcome]:
    return key, run_job(job)
