import mir_eval.separation as bss
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otoloop import OtoloopError
from otoloop.metrics.separation import image_scores, image_sdr, si_sdr, source_scores

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def leaky(shape):
    rng = np.random.default_rng(0)
    references = np.cumsum(rng.normal(size=shape), axis=1) * 0.02 + rng.normal(size=shape)
    estimates = references + 0.4 * np.roll(references, 3, axis=1) + 0.3 * references[::-1]
    return references, (estimates + 0.2 * rng.normal(size=shape))[::-1]


def test_sources_match_mir_eval():
    references, estimates = leaky((2, 20000))
    ours = source_scores(references, estimates, permute=True)
    theirs = bss.bss_eval_sources(references, estimates)
    np.testing.assert_allclose([ours.sdr, ours.sir, ours.sar, ours.order], theirs, atol=1e-5)
    assert ours.si_sdr[0] == pytest.approx(si_sdr(references[0], estimates[1]))


def test_images_match_mir_eval():
    references, estimates = leaky((2, 5000, 2))
    ours = image_scores(references, estimates, permute=True)
    sdr, _, sir, sar, _ = bss.bss_eval_images(references, estimates[::-1], False)
    np.testing.assert_allclose([ours.sdr, ours.sir, ours.sar], [sdr, sir, sar], atol=1e-5)
    assert image_sdr(references[0], estimates[1]) == pytest.approx(sdr[0])


@given(st.floats(1e-4, 1e4), st.floats(-20, 40))
def test_si_sdr_is_the_snr_of_orthogonal_noise_at_any_scale(scale, snr_db):
    time = np.arange(400) * 2 * np.pi / 400
    estimate = scale * (np.sin(time) + 10 ** (-snr_db / 20) * np.cos(time))
    assert si_sdr(np.sin(time), estimate) == pytest.approx(snr_db, abs=1e-6)


def test_perfect_silent_and_tonal_signals_have_finite_scores():
    references = np.sin(np.arange(3000) * np.array([[0.1], [0.7]]))
    scores = source_scores(references, references * [[1], [0]])
    assert scores.sdr[0] > 80
    assert scores.sdr[1] == scores.si_sdr[1] == -100
    with pytest.raises(OtoloopError, match="Reference 2 is silent"):
        source_scores(references * [[1], [0]], references)
