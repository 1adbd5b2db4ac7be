"""Whole separations of one piece. Each gives images[source, frame, microphone, frequency]."""

from collections.abc import Iterator, Sequence

import numpy as np

from otoloop.offline.nmf import beta
from otoloop.offline.processor import Progress, no_progress
from otoloop.offline.stft import Array
from otoloop.offline.vem.model import NOISE_FLOOR, MovingModel, StaticModel
from otoloop.offline.vem.room import RoomModel
from otoloop.offline.vem.spectra import Nmf, Unconstrained, fit_nmf, shares
from otoloop.offline.vem.tracking import Tracks, track_masks
from otoloop.offline.vem.transform import Transform, power, smoothed
from otoloop.sound import Samples

SETTLING_ROUNDS = 8
BLIND_STEP, GUIDED_STEP = 1.0, 0.005  # the walk's starting variance, over the room's diffuseness
NOISE_PRESENCE = 0.1  # steady noise starts with the frames in which nobody is as present as this
START_LEVEL = 0.5  # a start below the mixture's level lets the E-step sharpen a leaky guide


def guide_spectra(
    transform: Transform, guides: Sequence[Samples], components: int, seed: int, starts: int = 1
) -> Nmf:
    """The only use that is made of the guides."""
    powers = (power(transform.forward(guide)).mean(1) for guide in guides)
    return fit_nmf(powers, components, seed, starts)


def start_guided(transform: Transform, spectra: Nmf) -> tuple[RoomModel, Tracks]:
    spectra = _levelled(spectra, power(transform.mixture).sum(1))
    tracks = track_masks(transform, shares(spectra.variances))
    model = RoomModel(transform, tracks, spectra)
    _settle(model)
    model.start_walk(GUIDED_STEP * model.diffuseness, filter_variance=0)
    return model, tracks


def start_blind(
    transform: Transform,
    tracks: Tracks,
    presence: Array,
    is_noisy: bool,
    components: int,
    seed: int,
) -> RoomModel:
    """Separate by direction and by who is speaking, and start the NMF from that."""
    weights = presence / (presence.sum(0) + is_noisy * NOISE_PRESENCE)
    shared = weights[..., None] * power(transform.mixture).sum(1)
    model = RoomModel(transform, tracks, Unconstrained(shared + NOISE_FLOOR), is_noisy)
    for _ in range(2):
        model.infer_sources()
        model.update_spectra()
        model.use(model.spectra)
    _settle(model)
    model.use(fit_nmf(model.spectra.variances, components, seed))
    model.start_walk(BLIND_STEP * model.diffuseness, filter_variance=0)
    return model


def start_published(mixture: Array, spectra: Nmf) -> MovingModel:
    model = MovingModel(mixture, spectra, filters=1.0, noise=_band_powers(mixture))
    model.start_walk(step_variance=1.0, filter_variance=1.0)
    return model


def tracked_vem(model: RoomModel, iterations: int, progress: Progress = no_progress) -> Array:
    for _ in _counted(iterations, progress):
        model.iterate()
    # The NMF is too coarse for the last filter, so each bin moves half-way to its own estimate.
    coarse = model.spectra.variances
    model.spectra = Unconstrained(coarse)
    model.infer_sources()
    model.update_spectra()
    model.use(Unconstrained(np.sqrt(coarse) * np.sqrt(model.spectra.variances)))
    return model.images()


def published_vem(
    mixture: Array, spectra: Nmf, iterations: int, progress: Progress = no_progress
) -> Array:
    model = start_published(mixture, spectra)
    for _ in _counted(iterations, progress):
        model.iterate()
    return model.images()


def static_em(
    mixture: Array, spectra: Nmf, iterations: int, blocks: int, progress: Progress = no_progress
) -> Array:
    """Every block starts from the same patterns, which keeps the sources in one order."""
    models = [
        StaticModel(
            mixture[frames],
            Nmf(spectra.activations[:, frames], spectra.patterns),
            filters=1.0,
            noise=0.01 * _band_powers(mixture),
        )
        for frames in np.array_split(np.arange(len(mixture)), min(blocks, len(mixture)))
    ]
    for _ in _counted(iterations, progress):
        for model in models:
            model.iterate()
    return np.concatenate([model.images() for model in models], axis=1)


def _settle(model: RoomModel) -> None:
    """Learn the room, and each direction's filters, before the filters are set free."""
    for _ in range(SETTLING_ROUNDS):
        model.infer_sources()
        model.update_spectra()
        model.update_directions()
        model.update_noise()


def _levelled(spectra: Nmf, mixture_power: Array) -> Nmf:
    """Guides come at any level and through other microphones, so match them to the mixture."""
    wanted, variances = mixture_power + NOISE_FLOOR, spectra.variances
    totals = variances.sum((1, 2))
    common = np.full_like(totals, wanted.sum() / totals.sum())
    own = common.copy()
    for _ in range(30):
        own *= np.tensordot(variances, wanted / np.tensordot(own, variances, 1), 2) / totals
    # A guide that holds only leakage fits a little better when raised, and must not be.
    misfits = [beta.divergence(wanted, np.tensordot(x, variances, 1), 1) for x in (common, own)]
    gains = own if misfits[1] < 0.7 * misfits[0] else common
    activations = np.maximum(spectra.activations * gains[:, None, None], beta.FLOOR)
    heard = (activations.sum(1, keepdims=True) @ spectra.patterns).sum((0, 1))
    colour = smoothed(wanted.sum(0), 8) / smoothed(heard, 8)
    return Nmf(activations, spectra.patterns * colour * START_LEVEL)


def _band_powers(mixture: Array) -> Array:
    return np.asarray(power(mixture).mean((0, 1)) + NOISE_FLOOR)


def _counted(count: int, progress: Progress) -> Iterator[int]:
    for index in range(count):
        progress(index / count)
        yield index
