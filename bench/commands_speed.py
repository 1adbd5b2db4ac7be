"""Every command and public function, on a small input and on one ten times the usual size.

python bench/commands_speed.py [--only WORD]... [--small]

Each figure is the wall-clock time of a new process, so it includes start-up and imports. After a
new install, run it first with --small, which fills numba's cache on disk.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import numpy as np

from otoloop import demo
from otoloop.sound import resample, write_sound

RATE_HZ = 16_000
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
AUDIOGRAM = "--left 250:25,500:30,1k:40,2k:50,4k:60,8k:65"
TONE = "--device simulated --rig {out}.yaml --tone-seconds 1 --out-of-ear"
STUDY = "configs: [slms, default]\nsounds: speech\npaths: free\nover_db: 10\nrepeats: {}\n"


@dataclass(frozen=True)
class Row:
    """In the shell command `code`, {n} stands for the size, and {out} for an unused name."""

    name: str
    code: str
    sizes: tuple[int, ...] = ()
    unit: str = "s"
    needs: tuple[str, ...] = ()  # rows whose files it reads


SOUND, CLIP, LIVE = (2, 600), (2, 100), (1, 10)  # a minute of sound is usual; of a scene, 10 s
LOOP = "loopback a{n}.wav --path free --path phone@1 --no-hasqi"
NMF, SCENE, FIT = ("learn nmf",), ("scene",), ("fit",)
SEPARATE = "separate scene{n}/mixture.wav --sources 2 --out {out} --method"


def command(name: str, arguments: str = "", *details: object, **more: object) -> Row:
    return Row(name, f"otoloop {arguments or name}", *details, **more)


def function(name: str, code: str, *details: object, **more: object) -> Row:
    return Row(name, f'python -c "import otoloop as o; {code}"', *details, **more)


READ = "from otoloop.sound import read_sound; x = read_sound('a{n}.wav')[0][:, 0]; "
FRAMES = READ + "d = o.offline.load_model('atoms2.npz', 'dictionary').atoms; "
ROWS = [
    command("--help"),
    command("config"),
    command("demo", "demo --out {out}"),
    command("devices"),
    command("doctor", "doctor --device simulated"),
    command("methods"),
    command("fit", f"fit {AUDIOGRAM} --out aid.yaml"),
    command("verify", "verify aid.yaml", needs=FIT),
    command("loopback, default", LOOP + " --out {out}", SOUND),
    command("loopback, slms", LOOP + " --config slms --out {out}", SOUND),
    command("loopback --find-gain", LOOP + " --find-gain --out {out}", (10, 100)),
    command("process", "process a{n}.wav --config aid.yaml --out {out}", SOUND, needs=FIT),
    command("new", "new stage softer"),
    command("config, compiling a stage", "config --set stages=softer.py", needs=("new",)),
    command("config, with it cached", "config --set stages=softer.py", needs=("new",)),
    command("bench", "bench --config default --block 16 --seconds {n}", (1, 100)),
    command("sweep", "sweep study{n}.yaml --out {out}", (2, 200), "runs"),
    command("live", "live --device simulated --seconds {n} --record take{n}", LIVE),
    command("replay", "replay take{n}", LIVE, needs=("live",)),
    command("measure", "measure --device simulated --out {out}.wav"),
    command("calibrate", "calibrate " + TONE),
    command("earpiece", "earpiece --seconds 1"),
    command("learn nmf", "learn nmf a{n}.wav --out nmf{n}.npz", CLIP),
    command("learn dictionary", "learn dictionary a{n}.wav --out atoms{n}.npz", CLIP),
    command("denoise", "denoise a{n}.wav --out {out}", SOUND),
    command("code", "code a{n}.wav --out {out}", SOUND),
    command("post", "post a{n}.wav --step denoise --step code --out {out}", CLIP),
    command("separate, NMF", "separate a{n}.wav --model nmf2.npz --out {out}", CLIP, needs=NMF),
    command("scene", "scene a{n}.wav@60:-60 b{n}.wav@-60:60 --out scene{n}", CLIP),
    command("separate, vem", SEPARATE + " vem", CLIP, needs=SCENE),
    command("evaluate", "evaluate --reference a{n}.wav --estimate b{n}.wav --no-hasqi", SOUND),
    function("load_config()", "o.load_config()"),
    function("Engine.process()", READ + "o.Engine(o.load_config()).process(x)", SOUND),
    function("loopback.run()", "o.loopback.run('a{n}.wav', 'free')", SOUND),
    function("paths.read_path()", f"o.paths.read_path('path.wav', {RATE_HZ})"),
    function("fitting.fit()", "o.fitting.fit(dict(left={{500: 30, 1000: 40, 4000: 60}}))"),
    function("fitting.verify()", "o.fitting.verify(o.load_config('aid.yaml'))", needs=FIT),
    function("study.sweep()", "o.study.sweep('study{n}.yaml', '{out}')", (2, 200), "runs"),
    function("live.Session()", "o.live.Session('simulated').__enter__().__exit__(*[None] * 3)"),
    function("live.measure()", "o.live.measure('simulated')"),
    function("live.replay()", "o.live.replay('take{n}')", LIVE, needs=("live",)),
    function("offline.run()", READ + f"o.offline.run('denoise', x, {RATE_HZ})", SOUND),
    function("offline.run_file()", "o.offline.run_file('code', 'a{n}.wav', '{out}')", CLIP),
    function("offline.run_chain()", "o.offline.run_chain(['code'], 'a{n}.wav', '{out}')", CLIP),
    function("offline.learn_nmf()", "o.offline.learn_nmf(['a{n}.wav'])", CLIP),
    function("offline.learn_dictionary()", "o.offline.learn_dictionary(['a{n}.wav'])", CLIP),
    function(
        "offline.omp()",
        FRAMES + "o.offline.omp(d, x.reshape(-1, 256), n_atoms=20)",
        SOUND,
        needs=("learn dictionary",),
    ),
    function("offline.evaluate()", "o.offline.evaluate(['a{n}.wav'], ['b{n}.wav'])", SOUND),
]


def write_inputs(folder: Path) -> None:
    speech = demo.speech()
    other = resample(speech[::-1], 4, 3)
    for seconds in {*SOUND, *CLIP, 10}:
        for name, talker in (("a", speech), ("b", other)):
            samples = np.resize(talker, seconds * RATE_HZ)
            write_sound(folder / f"{name}{seconds}.wav", samples, RATE_HZ)
    write_sound(folder / "path.wav", speech[RATE_HZ : RATE_HZ + 300], 48_000)
    for runs in (2, 200):
        (folder / f"study{runs}.yaml").write_text(STUDY.format(runs // 2))


def timed(row: Row, size: int, folder: Path) -> float:
    """Raises CalledProcessError if the command fails."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        code = row.code.format(n=size, out=f"{Path(scratch).name}/out")
        start_s = perf_counter()
        environment = os.environ | {"PATH": PATH, "OTOLOOP_CACHE": str(folder / "cache")}
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        subprocess.run(code, shell=True, check=True, cwd=folder, env=environment, **options)
        return perf_counter() - start_s


def cells(row: Row, size: int, folder: Path) -> str:
    try:
        figure = f"{timed(row, size, folder):.2f}"
    except subprocess.CalledProcessError as error:
        print(f"{error.cmd}\n{error.stderr or error.stdout}", file=sys.stderr)
        figure = "failed"
    return f"{f'{size} {row.unit}' if row.sizes else ''} | {figure}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", metavar="WORD", help="rows whose name has it")
    parser.add_argument("--small", action="store_true", help="leave out the large inputs")
    options = parser.parse_args()
    chosen = [row for row in ROWS if any(word in row.name for word in options.only or [""])]
    names = {name for row in chosen for name in (row.name, *row.needs)}

    print("| Command or function | Small input | Time, s | Large input | Time, s |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_inputs(folder)
        for row in (row for row in ROWS if row.name in names):
            small = cells(row, row.sizes[0] if row.sizes else 0, folder)
            large = cells(row, row.sizes[1], folder) if row.sizes and not options.small else "|"
            print(f"| `{row.name}` | {small} | {large} |", flush=True)


if __name__ == "__main__":
    main()
