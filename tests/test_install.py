"""The product as it is shipped: an sdist, a wheel built from that, and no checkout in reach.

The dependencies are borrowed from the running environment, so that nothing is downloaded.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
NOT_SOURCES = shutil.ignore_patterns(".*", "*.egg-info", "*.so", "__pycache__", "dist", "build")

# As on a machine without the library, sounddevice's own search for it finds nothing.
HIDE_PORTAUDIO = """
import ctypes.util
find = ctypes.util.find_library
ctypes.util.find_library = lambda name: None if "portaudio" in name.lower() else find(name)
"""


def call(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def output(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    source, site = folder / "source", folder / "site"
    shutil.copytree(ROOT, source, ignore=NOT_SOURCES)
    output(call(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source))
    shutil.rmtree(source)
    (wheel,) = folder.glob("*.whl")
    pip = sys.executable, "-m", "pip", "install", "--no-deps", "--no-index"
    output(call(*pip, "--target", site, wheel))
    (site / "sitecustomize.py").write_text(HIDE_PORTAUDIO)
    return site


@pytest.fixture
def python(site, tmp_path):
    """-S leaves out the .pth files, through which an editable install would fill any gap."""
    borrowed = [folder for folder in sys.path if folder.endswith("-packages")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), *borrowed])}

    def run(code, *arguments):
        code = f"import sitecustomize\n{code}"
        return call(sys.executable, "-S", "-c", code, *arguments, cwd=tmp_path, env=environment)

    return run


@pytest.fixture
def otoloop(site, python):
    script = (site / "bin" / "otoloop").read_text()
    return lambda *arguments: python(script, *arguments)


def test_the_wheel_holds_every_file_and_its_own_kernel(site, python):
    homes = {"engine/otoloop": "", "configs": "configs", "devices": "devices"}
    for source, home in homes.items():
        for file in (ROOT / source).rglob("*.*"):
            if not NOT_SOURCES(None, file.relative_to(ROOT).parts):
                assert (site / "otoloop" / home / file.relative_to(ROOT / source)).exists()
    kernel = output(python("from otoloop import _kernel; print(_kernel.__file__)"))
    assert Path(kernel.strip()).is_relative_to(site)


def test_the_demo_runs_without_the_checkout_or_portaudio(otoloop, tmp_path):
    assert json.loads(output(otoloop("demo", "--json")))
    for name in ("demo.png", "speech.wav", "off.wav", "default.wav"):
        assert (tmp_path / "otoloop-demo" / name).stat().st_size > 10_000


def test_all_else_loads_and_fits_without_portaudio(otoloop, python):
    import_all = """
import importlib, pkgutil, otoloop
for module in pkgutil.walk_packages(otoloop.__path__, "otoloop."):
    try:
        module.name.endswith("__main__") or importlib.import_module(module.name)
    except ModuleNotFoundError as error:  # only training may need PyTorch
        trains = "otoloop.beamformer.", "otoloop.offline.denoiser.training"
        assert error.name == "torch" and module.name.startswith(trains), module.name
"""
    output(python(import_all))
    output(otoloop("fit", "--left", "250:25,500:30,1k:40,2k:50,4k:60,8k:65", "--out", "aid.yaml"))
    assert json.loads(output(otoloop("config", "aid.yaml", "--json")))["fitting"]["left"]


@pytest.mark.skipif(sys.platform != "linux", reason="sounddevice brings its own PortAudio")
@pytest.mark.parametrize("command", [["devices"], ["live", "--seconds", "1"]])
def test_live_mode_says_what_to_install(otoloop, command):
    done = otoloop(*command)
    assert done.returncode != 0
    assert "apt install libportaudio2" in done.stderr
    assert "Traceback" not in done.stderr
