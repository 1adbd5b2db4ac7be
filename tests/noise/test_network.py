"""The kernel's network is the one that was trained, and files of weights are checked."""

import numpy as np
import pytest
import soundfile

from noise import reference
from noise.aids import LAYOUTS, aid, table, through, voice
from otoloop import OtoloopError
from otoloop.beamformer import design, weights
from otoloop.core.kernel import HOP, ffi, lib, vector_target, vector_targets

SHIPPED = weights.load(weights.SHIPPED)


def in_kernel(layers, layout, vector="auto"):
    ears, microphones = map(int, layout.split("x"))
    heard = reference.sound()[: 2 * ears]
    heard[1::2] *= microphones - 1
    hops = np.ascontiguousarray(heard.reshape(2 * ears, -1, HOP).transpose(1, 0, 2))
    played = np.zeros((len(hops), ears, HOP), np.float32)
    arrays = weights.kernel_table({layout: layers}, [layout]), hops, played
    numbers, heard, out = (ffi.from_buffer("float[]", array) for array in arrays)
    odds = lib.oto_network_run(vector_target(vector), numbers, ears, heard, out, len(hops))
    return played.transpose(1, 0, 2).reshape(ears, -1), odds


def assert_same(kernel, trained):
    error = kernel[0][:, design.HOP :] - trained[0][:, : -design.HOP]  # the kernel waits for a hop
    assert error.std() < 1e-3 * trained[0].astype(float).std()
    assert kernel[1] == pytest.approx(trained[1], abs=1e-2)


@pytest.mark.parametrize("vector", vector_targets())
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_kernel_gives_what_pytorch_gave(layout, vector):
    with np.load(reference.STORED) as stored:
        trained = stored[layout], stored[f"{layout}/odds"]
    assert_same(in_kernel(SHIPPED[layout], layout, vector), trained)


def test_the_shipped_file_is_small_and_carries_its_credit():
    assert weights.SHIPPED.stat().st_size < 5e6
    with np.load(weights.SHIPPED) as file:
        assert str(file["credit"]) in weights.SHIPPED.with_name("CREDITS.txt").read_text("utf-8")


def test_other_weights_are_used(tmp_path):
    gainless = {k: dict(layers, output=0 * layers["output"]) for k, layers in SHIPPED.items()}
    weights.save(tmp_path / "own.npz", gainless, "")
    heard, _ = table("1x2", 2)
    own = through(aid("1x2", weights=tmp_path / "own.npz"), heard)
    assert (own - through(aid("1x2"), heard)).std() > 0.1 * own.std()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format": 2}, "has format 2"),
        ({"1x1/skip": np.zeros(3)}, "1x1/skip"),
        ({"2x2/noisy_bias": [np.nan]}, "damaged"),
        ({"1x2/skip": np.array([None])}, "not a file of weights"),
    ],
)
def test_bad_weights_are_refused(tmp_path, change, words):
    with np.load(weights.SHIPPED) as file:
        np.savez(tmp_path / "bad.npz", **(dict(file) | change))
    with pytest.raises(OtoloopError, match=words):
        aid(weights=tmp_path / "bad.npz")


@pytest.mark.parametrize("text", ["", "words", None])
def test_what_is_not_weights_is_refused(tmp_path, text):
    if text is not None:
        (tmp_path / "w.npz").write_text(text)
    with pytest.raises(OtoloopError, match=r"w\.npz"):
        aid(weights=tmp_path / "w.npz")


@pytest.mark.parametrize("start", [[], ["--tune"]])
def test_training_writes_weights_that_the_kernel_runs(cli, tmp_path, start):
    pytest.importorskip("torch")
    soundfile.write(tmp_path / "voice.wav", voice(), 16_000)
    soundfile.write(tmp_path / "hiss.wav", np.random.default_rng(0).normal(0, 0.1, 30_000), 16_000)
    folders = "--speech", tmp_path / "voice.wav", "--noise", tmp_path / "hiss.wav"
    options = "--minutes", 0.01, "--streams", 1, "--out", tmp_path / "w.npz", "--json"
    assert cli("train", *folders, *options, *start).json["steps"] >= 4
    for layout, layers in weights.load(tmp_path / "w.npz").items():
        assert_same(in_kernel(layers, layout), reference.in_torch(layers, layout))
