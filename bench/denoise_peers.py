"""RNNoise and GTCRN, from copies outside this repository, on sound at 16 kHz with no delay."""

import ctypes
import sys
from pathlib import Path

import numpy as np

from otoloop.sound import resample

RNNOISE_HZ, RNNOISE_FRAME, RNNOISE_SCALE = 48_000, 480, 32_768


def rnnoise(library: Path, noisy: np.ndarray) -> np.ndarray:
    code = ctypes.CDLL(str(library.resolve()))
    code.rnnoise_create.restype = ctypes.c_void_p
    state = ctypes.c_void_p(code.rnnoise_create(None))
    sound = resample(noisy, 16_000, RNNOISE_HZ) * RNNOISE_SCALE
    spare = 4 * RNNOISE_FRAME + -len(sound) % RNNOISE_FRAME
    frames = np.pad(sound, (0, spare)).astype(np.float32).reshape(-1, RNNOISE_FRAME)
    for frame in frames:
        pointer = ctypes.c_void_p(frame.ctypes.data)
        code.rnnoise_process_frame(state, pointer, pointer)
    code.rnnoise_destroy(state)
    # Its delay is whole frames, and how many depends on its version.
    shifted = [frames[delay:].ravel()[: len(sound)] for delay in range(4)]
    return resample(max(shifted, key=sound.dot) / RNNOISE_SCALE, RNNOISE_HZ, 16_000)


def gtcrn(folder: Path):
    """With the weights that were trained on DNS3."""
    import torch

    sys.path.insert(0, str(folder))
    from gtcrn import GTCRN

    model, window = GTCRN().eval(), torch.hann_window(512).sqrt()
    file = folder / "checkpoints" / "model_trained_on_dns3.tar"
    model.load_state_dict(torch.load(file, "cpu", weights_only=True)["model"])

    @torch.no_grad()
    def denoise(noisy: np.ndarray) -> np.ndarray:
        spectra = torch.stft(torch.from_numpy(noisy), 512, 256, window=window, return_complex=True)
        cleaned = torch.view_as_complex(model(torch.view_as_real(spectra)[None])[0].contiguous())
        return torch.istft(cleaned, 512, 256, window=window, length=len(noisy)).numpy()

    return denoise
