"""The demo: four aids on a modelled path that a telephone changes, and one in a restaurant."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from otoloop import Engine, load_config, loopback
from otoloop.demo import speech
from otoloop.demo.restaurant import restaurant
from otoloop.loopback.listening import for_listening
from otoloop.outputs import Output
from otoloop.paths import modelled_path
from otoloop.pictures import new_figure, save_figure
from otoloop.sound import Samples, write_sound
from otoloop.units import to_db

if TYPE_CHECKING:
    from matplotlib.axes import Axes

AIDS = {"off": "No canceller", "nlms": "NLMS", "slms": "SLMS", "default": "Default"}
RESTAURANT = ("restaurant-before", "restaurant-after")
RATE_HZ = 16_000
OVER_DB = 15
WINDOW = 256


def run_demo(out: Path, overwrite: bool = False) -> tuple[dict[str, loopback.Result], list[Path]]:
    """Return each aid's result, and the files written."""
    sounds = {"speech": speech(), "free": modelled_path("free"), "phone": modelled_path("phone")}
    files = [out / f"{name}.wav" for name in (*sounds, *AIDS, *RESTAURANT)]
    output = Output("demo", [*files, out / "demo.png"], folder=out, overwrite=overwrite)
    whole_s = 0, len(sounds["speech"]) / RATE_HZ
    scene = {"over_db": OVER_DB, "noise_db": -40, "excerpt_s": whole_s}
    results = {
        name: loopback.run(sounds["speech"], ["free", "phone@50%"], name, **scene)  # type: ignore[arg-type]
        for name in AIDS
    }
    for name, result in results.items():
        sounds[name] = for_listening(result.excerpt["heard"], result.excerpt["ideal"], RATE_HZ)
    sounds |= dict(zip(RESTAURANT, _restaurant(), strict=True))
    with output:
        for file, samples in zip(files, sounds.values(), strict=True):
            write_sound(output.draft(file), samples, RATE_HZ)
        _draw(results, output.draft(out / "demo.png"))
    return results, output.files


def _restaurant() -> tuple[Samples, Samples]:
    """The front microphones, and what the four-microphone aid makes of it, both in stereo."""
    heard = 2 * restaurant().heard
    layout = {"ears": 2, "microphones": 2, "forward.gain_db": 0, "canceller.rule": "off"}
    return heard[:, ::2], Engine(load_config("speech-in-noise", layout), round_trip=32).process(
        heard
    )


def howl_ms(result: loopback.Result) -> float:
    return (result.summary["start_howl_ms"] or 0) + (result.summary["howl_ms"] or 0)


def _draw(results: dict[str, loopback.Result], path: Path) -> None:
    figure = new_figure(10, 5.2)
    grid = figure.add_gridspec(2, len(results), height_ratios=[4, 5])
    gains = figure.add_subplot(grid[1, :])
    for index, (name, result) in enumerate(results.items()):
        colour = ("0.45", "C1", "C2", "C0")[index]
        axes = figure.add_subplot(grid[0, index])
        _spectrogram(axes, result.receiver)
        axes.set_title(
            f"{AIDS[name]}: {howl_ms(result) / 1000:.2f} s of howl", color=colour, size=10
        )
        axes.set(xlabel="Time (s)", ylabel="" if index else "Frequency (kHz)")
        gains.plot(result.times_s, result.curves["max_stable_gain_db"], colour, label=AIDS[name])
    gain_db, phone_s = result.config.forward.gain_db, result.paths.starts_s[1]
    gains.axhline(gain_db, color="k", ls="--", lw=1, label="The aid's gain")
    gains.axvline(phone_s, color="0.5", ls=":")
    gains.text(phone_s, 0.02, " A telephone arrives", transform=gains.get_xaxis_transform())
    gains.set(xlabel="Time (s)", ylabel="Maximum stable gain (dB)", xlim=(0, result.times_s[-1]))
    gains.set_ylim(bottom=3)
    gains.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, reverse=True)
    figure.suptitle(f"Synthetic speech on a modelled path, {OVER_DB} dB above its stable gain")
    save_figure(figure, path)


def _spectrogram(axes: Axes, signal: Samples) -> None:
    frames = signal[: len(signal) // WINDOW * WINDOW].reshape(-1, WINDOW) * np.hanning(WINDOW)
    levels_db = to_db(np.fft.rfft(frames) / (WINDOW / 4)).T
    extent = 0, len(signal) / RATE_HZ, 0, RATE_HZ / 2000
    axes.imshow(levels_db, "magma", origin="lower", aspect="auto", extent=extent, vmin=-85, vmax=-5)
