"""The figures of docs/safety.md: true peaks, howls, and what the guard does with no feedback."""

import argparse
from pathlib import Path

import numpy as np
from scipy.fft import next_fast_len
from scipy.signal import resample, resample_poly

from canceller_data import playlist
from otoloop import Engine, load_config, loopback
from otoloop.fitting import fit
from otoloop.metrics.feedback import peak_db
from otoloop.paths import read_path
from otoloop.sound import read_sound
from otoloop.units import from_db, to_db

RATE, ROUND_TRIP, STABLE_GAIN_DB = 16_000, 32, 15
GUARDED = {"guard.enabled": True}
LIVE_LIMITS = {"limiter.ceiling_dbfs": -15, "limiter.sustained_dbfs": -30}
HZ = [250, 500, 1000, 2000, 4000, 6000]
SLOPING, FLAT = [30, 35, 45, 55, 65, 70], [60] * 6
SAME_HOWL_FRAMES = 10  # a shorter pause does not end a howl


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def fitted(loss, rule, preset, keys=GUARDED):
    return fit({"frequencies": HZ, "left": loss}, rule, config=preset, overrides=keys)


def tone(hz, samples, phase=np.pi / 4):
    return np.sin(2 * np.pi * hz / RATE * np.arange(samples) + phase)


def true_peaks(data):
    config = load_config("off", {"limiter.ceiling_dbfs": -12, "forward.gain_db": 0})
    random, speech = np.random.default_rng(0), playlist(data / "speech", 0, 20)

    def bursts(sounds):
        return np.concatenate([np.pad(sound, 1200) for sound in sounds])

    def limited(sound):
        padded = np.pad(sound, (500, next_fast_len(len(sound) + 1000, True) - len(sound) - 500))
        return Engine(config, ROUND_TRIP, fade_in=False).process(padded)

    sounds = {
        "Tones, 100 to 7,900 Hz": bursts(tone(hz, 800) for hz in range(100, 8000, 100)),
        "A tone at 8,000 Hz": tone(8000, 4000),
        "White noise": random.standard_normal(10 * RATE),
        "Clicks of 1 to 40 samples": bursts(random.standard_normal(n % 40 + 1) for n in range(200)),
        "Speech": speech,
        "Clipped speech": np.clip(5 * speech, -1, 1),
    }
    heading("Sound", "16 times, windowed sinc (dB)", "8 times, FFT (dB)")
    for name, sound in sounds.items():
        played = [limited(scale * sound) for scale in (0.25, 1, 8)]
        ways = (lambda x: resample_poly(x, 16, 1)), (lambda x: resample(x, 8 * len(x)))
        row(name, *(f"{to_db(max(abs(way(x)).max() for x in played)) + 12:+.1f}" for way in ways))
    tones_hz = 250, 1000, 2000, 4000, 5000, 6000, 7000
    heading("Tone (Hz)", *tones_hz)
    levels = [limited(tone(hz, RATE))[8000:16_000].std() * np.sqrt(2) for hz in tones_hz]
    row("Under the ceiling (dB)", *(f"{-12 - to_db(level):.1f}" for level in levels))


def flat(preset, over_db, played_dbfs=-45, **scene):
    gain_db = STABLE_GAIN_DB + over_db
    config = load_config(preset, GUARDED | {"forward.gain_db": gain_db} | scene.pop("keys", {}))
    return config, {"level": played_dbfs - gain_db} | scene


def with_fitting(preset, rule, **scene):
    return fitted(SLOPING, rule, preset), {"level": -53} | scene


def howl_cases():
    rules, saturated = ("nal-r", "fig6"), {"saturation_dbfs": -30}
    return {
        "At the edge: 0 and 0.5 dB over": [flat("off", db, -30) for db in (0, 0.5)],
        "2 and 5 dB over": [flat("off", db) for db in (2, 5)],
        "15 and 30 dB over": [flat("off", db) for db in (15, 30)],
        "NAL-R and FIG6": [with_fitting("off", rule) for rule in rules],
        "Saturating, 3 to 20 dB over": [flat("off", db, **saturated) for db in (3, 8, 20)],
        "Saturating, NAL-R and FIG6": [with_fitting("off", r, **saturated) for r in rules],
        "Path an octave lower, 3 and 15 dB over": [flat("off", db, lower=2) for db in (3, 15)],
        "Two octaves lower, 3 and 15 dB over": [flat("off", db, lower=4) for db in (3, 15)],
        "Round trip 6 ms off, 3 and 15 dB over": [
            flat("off", db, round_trip=128, round_trip_error=-96) for db in (3, 15)
        ],
        "Delay of 30 ms, 3 and 15 dB over": [
            flat("off", db, keys={"forward.delay_ms": 30}) for db in (3, 15)
        ],
        "`default`, 10 and 25 dB over": [flat("default", db, -55) for db in (10, 25)],
        "`default`, saturating, 10 dB over": [flat("default", 10, -55, **saturated)],
        "`slms`, 10 and 25 dB over": [flat("slms", db, -55) for db in (10, 25)],
    }


def lowered(paths, factor):
    """Stretched in time, with no more delay before their onset, and scaled to the stable gain."""
    for path in paths:
        onset = np.argmax(np.abs(path) > 0.1 * np.abs(path).max())
        path = resample_poly(path, factor, 1)[(factor - 1) * onset :]
        yield path * from_db(-STABLE_GAIN_DB - peak_db(path))


def howls(data):
    paths = [np.ravel(read_path(file, RATE)) for file in sorted((data / "paths").glob("*.wav"))]
    heading("Case", "Runs", "Median (ms)", "Most in a run (ms)", "Longest howl (ms)")
    for name, cases in howl_cases().items():
        totals, longest = [], 0
        for number, (config, scene) in enumerate(cases):
            for index, path in enumerate(lowered(paths, scene.pop("lower", 1))):
                sound = playlist(data / "speech", 2 * index + number, 5)
                appearing = [path / 1000, loopback.PathChange(path, at_s=1.5)]
                result = loopback.run(sound, appearing, config, keep_signals=False, **scene)
                frames = np.flatnonzero(result.frames["howling"])
                parts = np.split(frames, np.flatnonzero(np.diff(frames) > SAME_HOWL_FRAMES) + 1)
                totals.append(10 * len(frames))
                longest = max(longest, *(10 * len(part) for part in parts))
        row(name, len(totals), f"{np.median(totals):.0f}", max(totals), longest)


def no_feedback(data):
    speech = [playlist(data / "speech", 0, 60)]
    files = sorted([*(data / "solo").glob("*.flac"), *(data / "music").glob("*.flac")])
    music = [sound / sound.std() for sound in (read_sound(f, RATE)[0][:, 0] for f in files)]
    tones = [np.sqrt(2) * tone(hz, 3 * RATE) for hz in HZ]
    limited = fitted(FLAT, "nal-r", "off", GUARDED | LIVE_LIMITS)
    default = load_config("default")
    cases = {
        "Speech at 65 dB SPL, NAL-R, live mode's limits": (limited, speech, -50),
        "The same at 95 dB SPL": (limited, speech, -20),
        "Music at 80 dB SPL, the same aid": (limited, music, -35),
        "Music at −50 dBFS, `default`": (default, music, -50),
        "Tones played at −5 dBFS, `default`": (default, tones, -15),
    }
    heading("Sound", "Cuts", "Level lost (dB)", "Difference, median (dB)", "Worst (dB)")
    for name, (config, sounds, dbfs) in cases.items():
        cuts, lost_db, differences_db = 0, [], []
        for sound in sounds:
            engines = [Engine(config.updated({"guard.enabled": on}), ROUND_TRIP) for on in (1, 0)]
            guarded, bare = (engine.process(sound * from_db(dbfs))[RATE:] for engine in engines)
            cuts += engines[0].status().howls
            lost_db.append(to_db(bare.std() / guarded.std()))
            differences_db.append(to_db((guarded - bare).std() / bare.std()))
        median_db, worst_db = np.median(differences_db), max(differences_db)
        row(name, cuts, f"{max(0, *lost_db):.2f}", f"{median_db:.0f}", f"{worst_db:.0f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (true_peaks, howls, no_feedback)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.data)
