"""`vem` and `em` as post-processors."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from otoloop.errors import OtoloopError
from otoloop.offline.pieces import cross_faded, spans_of
from otoloop.offline.processor import Options, Piece, Plan, PostProcessor, no_progress
from otoloop.offline.signals import Signal, from_array
from otoloop.offline.stft import Array
from otoloop.offline.threads import in_threads
from otoloop.offline.vem import recipes
from otoloop.offline.vem.kernels import BLAS_THREADS
from otoloop.offline.vem.movement import Movement
from otoloop.offline.vem.spectra import Nmf, shares
from otoloop.offline.vem.speech import denoised, without_rumble
from otoloop.offline.vem.still import refined
from otoloop.offline.vem.survey import OVERLAP_S, Survey, survey
from otoloop.offline.vem.tracking import Tracks, track_masks, track_places
from otoloop.offline.vem.transform import Transform, power
from otoloop.sound import Samples

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TOP_RATE_HZ, LEAST_RATE_HZ = 16_000, 4_000
MAX_SOURCES, MAX_FILTERS = 8, 32  # time grows with the cube of sources times channels
PIECE_S, GUIDED_OVERLAP_S = 12.0, 0.5
STRETCH_S = 4 * (PIECE_S - OVERLAP_S) + OVERLAP_S  # long enough to hear each talker alone

PUBLISHED = {"window_ms": 32, "components": 25, "iterations": 100}
GUIDED = {"window_ms": 64, "components": 48, "iterations": 5}
BLIND = {"window_ms": 96, "components": 16, "iterations": 10}
STILL = BLIND | {"iterations": 3}  # the last pass makes up for the rest


class _SharedOptions(Options):
    sources: int | None = Field(
        None,
        ge=2,
        le=MAX_SOURCES,
        description="How many to find. Default: one for each guide, or as many as are heard.",
    )
    window_ms: float | None = Field(
        None, ge=16, le=256, description="The STFT's sine window, which hops by half."
    )
    components: int | None = Field(None, ge=1, le=256, description="NMF components a source.")
    iterations: int | None = Field(None, ge=0, le=10_000, description="EM iterations.")


class VemOptions(_SharedOptions):
    recipe: Literal["tracked", "published"] = Field(
        "tracked", description="Start from tracks and model the room, or do as the paper does."
    )


class EmOptions(_SharedOptions):
    blocks: int = Field(
        1, ge=1, le=100, description="Stretches a piece, each with its own filters."
    )


class _Separator[OptionsT: _SharedOptions](PostProcessor[OptionsT]):
    takes_guides: ClassVar[bool] = True

    def __init__(self, options: OptionsT, guide_count: int = 0) -> None:
        super().__init__(options, guide_count)
        self.sources = options.sources or guide_count
        if guide_count not in (0, self.sources):
            raise OtoloopError(f"{self.sources} sources need {self.sources} guides or none.")
        if guide_count and not 2 <= guide_count <= MAX_SOURCES:
            raise OtoloopError(f"Give one guide for each source, from 2 to {MAX_SOURCES}.")
        self._given = options.model_dump(include=set(BLIND), exclude_none=True)
        defaults = PUBLISHED if self._is_published() else GUIDED if guide_count else BLIND
        self.chosen = defaults | self._given
        self._movement = Movement()
        self._survey: Survey | None = None

    @abstractmethod
    def _is_published(self) -> bool: ...

    @abstractmethod
    def _published_images(self, mixture: Array, spectra: Nmf, piece: Piece) -> Array: ...

    def names(self) -> list[str]:
        has_noise = self._survey.is_noisy if self._survey else not self.guide_count
        return self._source_names() + ["noise"] * has_noise

    def _source_names(self) -> list[str]:
        return [f"source{i + 1}" for i in range(self.sources or MAX_SOURCES)]

    def plan(self, recording: Signal) -> Plan:
        instead = "For one channel, use --method complex-nmf, with a --model."
        if recording.channels == 1:
            raise OtoloopError(f"{recording.name} is mono, but this needs two channels. {instead}")
        if recording.channels * (least := self.sources or 2) > MAX_FILTERS:
            raise OtoloopError(
                f"{least} sources times {recording.channels} channels is over the limit "
                f"of {MAX_FILTERS}. Keep fewer channels."
            )
        if recording.rate_hz < LEAST_RATE_HZ:
            raise OtoloopError(f"{recording.name} has a rate under {LEAST_RATE_HZ} Hz.")
        if not self.guide_count and _is_one_signal(recording):
            raise OtoloopError(
                f"The channels of {recording.name} are copies of one signal, or silent, so they "
                f"tell nothing of direction. Give guides. {instead}"
            )
        rate_hz = min(recording.rate_hz, TOP_RATE_HZ)
        if not self.guide_count:
            most = self.sources or min(MAX_SOURCES, MAX_FILTERS // recording.channels)
            self._survey = survey(recording, rate_hz, PIECE_S, most, is_known=bool(self.sources))
            self.sources = len(self._survey.talkers)
            if self._survey.is_still(0, recording.seconds) and not self._is_published():
                self.chosen = STILL | self._given
            return Plan(rate_hz, STRETCH_S, OVERLAP_S)
        return Plan(rate_hz, PIECE_S, GUIDED_OVERLAP_S)

    def process(self, piece: Piece) -> list[Samples]:
        if self._survey:
            return self._stretch(piece, self._survey)
        with threadpool_limits(BLAS_THREADS):
            return self._separated(piece)

    def _stretch(self, stretch: Piece, survey: Survey) -> list[Samples]:
        """In pieces; then as a whole, if the talkers keep still or there is noise."""
        rate_hz, is_tracked = stretch.rate_hz, not self._is_published()
        denoises = is_tracked and survey.is_noisy
        samples = without_rumble(stretch.samples, rate_hz) if denoises else stretch.samples
        spans, overlap = spans_of(from_array(samples, rate_hz), Plan(rate_hz, PIECE_S, OVERLAP_S))

        def separated(span: tuple[int, int]) -> list[Samples]:
            progress = stretch.progress if len(spans) == 1 else no_progress
            start = stretch.start + span[0]
            return self._separated(
                Piece(samples[slice(*span)], rate_hz, start=start, progress=progress)
            )

        pieces = []
        for outputs in in_threads(separated, spans, BLAS_THREADS):
            pieces.append(outputs)
            stretch.progress(len(pieces) / len(spans))
        signals = np.concatenate(list(cross_faded(spans, overlap, pieces)), axis=1)
        start_s = stretch.start / rate_hz
        if is_tracked and survey.is_still(start_s, start_s + len(samples) / rate_hz):
            heard = np.flatnonzero(signals[: self.sources].any((1, 2)))
            signals[heard] = refined(signals[heard], rate_hz)
        if denoises:
            signals[:-1] = denoised(signals[:-1], rate_hz, [0, survey.grid.microphone])
            signals[-1] = stretch.samples - signals[:-1].sum(0)
        return list(signals)

    def _separated(self, piece: Piece) -> list[Samples]:
        transform = Transform(piece.samples, piece.rate_hz, self.chosen["window_ms"])
        times_s = piece.start / piece.rate_hz + transform.times_s
        if self._survey:
            cells, presence = self._survey.at(times_s)
            images, grid = self._blind(transform, piece, cells, presence), self._survey.grid
            delays_ms = grid.delays_ms[0] + grid.cell_ms * cells.T
        else:
            images, tracks = self._guided(transform, piece)
            grid, delays_ms = tracks.grid, tracks.delays_ms
        powers = power(images).sum((2, 3)).T * transform.scale**2
        self._movement.add(times_s, grid, delays_ms, powers)
        signals = transform.inverse(images)
        return [*signals, piece.samples - signals.sum(0)][: len(self.names())]

    def _guided(self, transform: Transform, piece: Piece) -> tuple[Array, Tracks]:
        starts, components = 5 if self._is_published() else 1, self.chosen["components"]
        spectra = recipes.guide_spectra(
            transform, piece.guides, components, self.options.seed, starts
        )
        if self._is_published():
            images = self._published_images(transform.mixture, spectra, piece)
            return images, track_masks(transform, shares(power(images).sum(2) + 1e-12))
        model, tracks = recipes.start_guided(transform, spectra)
        return recipes.tracked_vem(model, self.chosen["iterations"], piece.progress), tracks

    def _blind(self, transform: Transform, piece: Piece, cells: Array, presence: Array) -> Array:
        """Only those who speak in the piece are modelled. The others' images are silent."""
        assert self._survey
        grid, is_noisy = self._survey.grid, self._survey.is_noisy
        images = np.zeros((self.sources, *transform.mixture.shape), np.complex64)
        heard = np.flatnonzero(presence.max(1) >= 0.1 * presence.max())
        if len(heard) == 1 and not is_noisy:
            images[heard] = transform.mixture
            return images
        tracks = track_places(transform, grid, cells[heard], presence[heard])
        model = recipes.start_blind(
            transform,
            tracks,
            presence[heard],
            is_noisy,
            self.chosen["components"],
            self.options.seed,
        )
        if self._is_published():
            assert isinstance(model.spectra, Nmf)
            images[heard] = self._published_images(transform.mixture, model.spectra, piece)
        else:
            images[heard] = recipes.tracked_vem(model, self.chosen["iterations"], piece.progress)
        return images

    def report(self) -> dict[str, Any]:
        movement = self._movement.report(self._source_names())
        start = "guided" if self.guide_count else "blind"
        return {"start": start, "sources": self.sources, **self.chosen, "movement": movement}

    def draw(self) -> Figure:
        return self._movement.draw(self._source_names())


class Vem(_Separator[VemOptions]):
    """Moving sources, by variational EM."""

    options_type = VemOptions

    def _is_published(self) -> bool:
        return self.options.recipe == "published"

    def _published_images(self, mixture: Array, spectra: Nmf, piece: Piece) -> Array:
        return recipes.published_vem(mixture, spectra, self.chosen["iterations"], piece.progress)


class StaticEm(_Separator[EmOptions]):
    """Sources that keep still, for the whole piece or within each block."""

    options_type = EmOptions

    def _is_published(self) -> bool:
        return True

    def _published_images(self, mixture: Array, spectra: Nmf, piece: Piece) -> Array:
        iterations, blocks = self.chosen["iterations"], self.options.blocks
        return recipes.static_em(mixture, spectra, iterations, blocks, piece.progress)


def _is_one_signal(recording: Signal) -> bool:
    """Whether there is sound, and all of it lies along one direction in channel space."""
    products, step = np.zeros((recording.channels,) * 2), 1 << 18
    for start in range(0, recording.frames, step):
        samples = recording.read(start, start + step).astype(np.float64)
        products += samples.T @ samples
        *_, second, first = np.linalg.eigvalsh(products)
        if second > 1e-6 * first:
            return False
    return bool(products.any())
