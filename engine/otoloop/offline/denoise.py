"""The best that there is against noise: the dictionary method, joined by the live network.

The dictionary knows the steady noise exactly, and the network knows what speech is like. Their
errors differ, so the product of their gains beats both.
"""

import numpy as np
from pydantic import Field

from otoloop.beamformer.design import RATE_HZ
from otoloop.config import Config
from otoloop.core.chain import Slot
from otoloop.core.stage import Setup
from otoloop.offline.sparse.methods import Dictionary, DictionaryOptions
from otoloop.offline.staged import run_stage
from otoloop.offline.stft import Array
from otoloop.stages.speech_in_noise import SpeechInNoise

LEAD_FRAMES = 2 * RATE_HZ  # heard twice, so that the stage is at work from the first sample
LEVEL = 0.03  # the RMS at which it hears them


class DenoiseOptions(DictionaryOptions):
    network: float = Field(
        0.6, ge=0, le=1, description="The share of the speech network's cut, in dB, that is added."
    )


class Denoise(Dictionary):
    options_type = DenoiseOptions
    options: DenoiseOptions

    def _refined(self, denoised: Array, samples: Array) -> Array:
        if not self.options.network or self._rate_hz != RATE_HZ:
            return denoised
        slot, lead = Slot.of("network", SpeechInNoise(), Setup(Config(), 1)), samples[:LEAD_FRAMES]
        heard = LEVEL * np.concatenate([lead, samples])
        speech = run_stage(slot, heard[:, None])[len(lead) :, 0] / LEVEL
        kept, given = (np.abs(self._stft.forward(x)) for x in (speech, samples))
        gains = np.minimum(kept / (given + 1e-9), 1) ** self.options.network
        return self._stft.inverse(self._stft.forward(denoised) * gains, len(samples))
