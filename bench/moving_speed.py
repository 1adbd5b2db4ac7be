"""Time variational EM: one iteration against batched NumPy, and whole runs. Prints Markdown."""

import argparse
import copy
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numba
import numpy as np
from threadpoolctl import threadpool_limits

from moving_scenes import BLIND_ARCS, RATE_HZ, paper_arcs, scene_of
from otoloop.offline import run
from otoloop.offline.vem.model import MovingModel
from otoloop.offline.vem.recipes import guide_spectra, start_published
from otoloop.offline.vem.transform import Transform
from otoloop.sound import write_sound


def adjoint(matrices):
    return matrices.conj().swapaxes(-1, -2)


def numpy_iteration(model: MovingModel) -> np.ndarray:
    """The same iteration on stacks of matrices [frame, frequency, ...]. Returns the filters."""
    frames, sources, microphones, bins = model.filters.shape
    eye = partial(np.eye, dtype=np.float32)
    x, a = model.mixture.transpose(0, 2, 1)[..., None], model.filters.transpose(0, 3, 2, 1)
    p, v = model.spectra.variances.transpose(1, 2, 0), model.noise[..., None, None]
    u = adjoint(a) @ a + model.uncertainty.transpose(0, 3, 1, 2)
    covariance = np.linalg.inv(eye(sources) / p[..., None] + u / v)
    s = covariance @ (adjoint(a) @ x) / v
    q = covariance + s @ adjoint(s)
    model.spectra.updated(((np.einsum("tfjj->tfj", q).real - p) / p**2).transpose(2, 0, 1), 0)
    errors = (adjoint(x) @ (x - 2 * a @ s))[..., 0, 0] + np.einsum("tfjr,tfrj->tf", u, q)
    v = errors.real.mean(0)[:, None, None] / microphones + model.noise_floor

    precision = np.kron(q.swapaxes(-1, -2), eye(microphones)) / v
    information = (s.conj() @ x.swapaxes(-1, -2)).reshape(frames, bins, -1, 1) / v
    sigma, mean = model.evolution.transpose(2, 0, 1), model.drift[0].T[..., None]
    covariance, forward = 0, []
    for t in range(frames):
        ahead = np.linalg.inv(covariance + sigma)
        covariance = np.linalg.inv(ahead + precision[t])
        mean = covariance @ (ahead @ mean + information[t])
        forward.append((mean, covariance, ahead))
    means, scatter = [mean], 0
    for t in range(frames - 2, -1, -1):
        filtered, filtered_covariance, _ = forward[t]
        gain = filtered_covariance @ forward[t + 1][2]
        cross = covariance @ adjoint(gain)
        earlier, earlier_covariance = filtered + gain @ (mean - filtered), gain @ (sigma + cross)
        step = mean - earlier
        scatter += step @ adjoint(step) + covariance + earlier_covariance - cross - adjoint(cross)
        mean, covariance = earlier, earlier_covariance
        means.append(mean)
    return np.array(means[::-1]).reshape(frames, bins, sources, microphones).transpose(0, 2, 3, 1)


def seconds(function, repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def print_iterations(data: Path) -> None:
    cores = numba.config.NUMBA_NUM_THREADS
    print(f"| Sources | NumPy (ms) | 1 thread (ms) | {cores} threads (ms) | Speed-up |")
    print("|--:" * 5 + "|")
    for sources in 3, 4:
        scene = scene_of(data, "anechoic", paper_arcs()[:sources], 2, 0)
        transform = Transform(scene.mixture, RATE_HZ, 32)
        spectra = guide_spectra(transform, scene.guides(10)[..., None], 25, 0)
        model = start_published(transform.mixture, spectra)
        before = copy.deepcopy(model)
        model.iterate()
        assert np.abs(numpy_iteration(before) - model.filters).mean() < 1e-3
        times = [seconds(partial(numpy_iteration, before), 3)]
        for threads in 1, cores:
            numba.config.NUMBA_NUM_THREADS = threads
            with threadpool_limits(1):  # as the post-processor does
                times.append(seconds(model.iterate, 15))
        cells = " | ".join(f"{1000 * x:.1f}" for x in times)
        print(f"| {sources} | {cells} | {times[0] / times[2]:.0f}× |")


def print_runs(data: Path) -> None:
    print("\n| Default settings | Sound (s) | Time (s) | Time over length |\n|---|--:|--:|--:|")

    def row(label: str, length_s: float, time_s: float) -> None:
        print(f"| {label} | {length_s} | {time_s:.1f} | {time_s / length_s:.2f} |", flush=True)

    scene = scene_of(data, "office", paper_arcs(), 2, 0)
    guided = partial(run, "vem", scene.mixture, RATE_HZ, guides=scene.guides(10))
    row("Guided, 4 talkers", 2, seconds(guided, 2))
    for count, length_s in (2, 32), (2, 128), (3, 8):
        scene = scene_of(data, "office", BLIND_ARCS["apart", count], length_s, 0)
        blind = partial(run, "vem", scene.mixture, RATE_HZ, sources=count)
        row(f"Blind, {count} talkers", length_s, seconds(blind))
    with tempfile.TemporaryDirectory() as folder:
        write_sound(f"{folder}/mix.wav", scene.mixture, RATE_HZ)
        options = ["--method", "vem", "--sources", "3", "--out", folder]
        command = [sys.executable, "-m", "otoloop", "separate", f"{folder}/mix.wav", *options]
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        launch = partial(subprocess.run, command, env=environment, check=True, capture_output=True)
        row("The same as a command, compiling", 8, seconds(launch))
        row("The same as a command, later runs", 8, seconds(launch))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="Holds speech/ and brir/.")
    data = parser.parse_args().data
    print_iterations(data)
    print_runs(data)
