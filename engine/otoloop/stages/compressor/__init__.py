"""The stage that gives a configuration's fitting."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from otoloop.config import Config
from otoloop.config.fitting import Bands
from otoloop.core.delays import lookahead
from otoloop.core.kernel import ffi, lib
from otoloop.core.stage import Declaration, Setup, Stage
from otoloop.eardrum.correction import corrections_db
from otoloop.stages.compressor import design
from otoloop.stages.compressor.design import Floats, column

NEPERS_PER_DB = np.log(10) / 20


class Compressor(Stage):
    """Its settings are the `fitting` section. With one ear, the first meter is that ear's."""

    METERS = ("left_db", "right_db")

    def declare(self, setup: Setup) -> Declaration:
        peaks_db = tuple(float(_curve_db(setup.config, bands).max()) for bands in _ears(setup))
        return Declaration(1, 1, lookahead(setup.config), peaks_db)  # it ends in a limiter

    def response_db(self, setup: Setup, ear: int, frequencies_hz: ArrayLike) -> Floats:
        curve_db = _curve_db(setup.config, _ears(setup)[ear])
        bins_hz = np.linspace(0, setup.rate_hz / 2, len(curve_db))
        return np.asarray(np.interp(np.asarray(frequencies_hz, float), bins_hz, curve_db))

    def band_shapes(self, setup: Setup, ear: int, frequencies_hz: ArrayLike) -> Floats:
        shapes = design.band_shapes(_ears(setup)[ear].frequencies_hz, setup.rate_hz).real
        bins_hz = np.linspace(0, setup.rate_hz / 2, shapes.shape[1])
        return np.array([np.interp(np.asarray(frequencies_hz), bins_hz, row) for row in shapes])

    def table(self, setup: Setup) -> ArrayLike:
        return np.concatenate([_table(setup.config, bands) for bands in _ears(setup)])


def _ears(setup: Setup) -> list[Bands]:
    return list(setup.config.fitting.ears.values()) if setup.config.fitting else []


def _gain_db(config: Config, bands: Bands) -> Floats:
    """Each band's gain for soft sound, between digital levels."""
    calibration = config.calibration
    gain_db = column(bands, "gain_db") + _corrections_db(config, bands)[0]
    return gain_db + calibration.mic_db_spl - calibration.receiver_db_spl


def _corrections_db(config: Config, bands: Bands) -> tuple[Floats, Floats]:
    return corrections_db(
        config, bands, design.band_shapes(bands.frequencies_hz, config.rate_hz).real
    )


def _curve_db(config: Config, bands: Bands) -> Floats:
    return _gain_db(config, bands) @ design.band_shapes(bands.frequencies_hz, config.rate_hz).real


def _table(config: Config, bands: Bands) -> NDArray[np.float32]:
    """As kernels/include/compressor.h describes it."""
    rate_hz, mic_db_spl = config.rate_hz, config.calibration.mic_db_spl
    receiver_db_spl = config.calibration.receiver_db_spl
    shapes = design.band_shapes(bands.frequencies_hz, rate_hz)
    poles, detector_gain = design.detectors(bands, rate_hz)
    attack, release = design.smoothing(bands, rate_hz)
    expansion, compression, loud_compression = design.slopes(bands)
    limit_db = column(bands, "max_output_db_spl") - design.LIMIT_MARGIN_DB - receiver_db_spl
    arrays = {
        "pole_real": poles.real,
        "pole_imag": poles.imag,
        "detector_gain": detector_gain,
        "attack": attack,
        "release": release,
        "gain_db": _gain_db(config, bands),
        "expansion_knee_db": column(bands, "expansion_knee_db_spl") - mic_db_spl,
        "knee_db": column(bands, "knee_db_spl") - mic_db_spl,
        "loud_knee_db": column(bands, "loud_knee_db_spl") - mic_db_spl,
        "expansion": expansion,
        "compression": compression,
        "loud_compression": loud_compression,
        "band_limit_db": limit_db + _corrections_db(config, bands)[1],
    }
    settings = {name: array.tolist() for name, array in arrays.items()} | {
        "rate_hz": rate_hz,
        "lookahead": lookahead(config),
        "bands": len(shapes),
        "bins": shapes.shape[1] - 1,
        "period_hops": design.period_hops(rate_hz),
        "linked": bool(config.fitting and config.fitting.linked and config.ears == 2),
        "peak_gain_db": _curve_db(config, bands).max(),
        "limit_margin_db": design.LIMIT_MARGIN_DB,
        "floor_db": -mic_db_spl,
        "deepest_expansion_db": design.DEEPEST_EXPANSION_DB,
    }
    per_db = NEPERS_PER_DB * np.hstack(
        [shapes.real / np.log(2), shapes.imag[:, 1:-1] / (2 * np.pi)]
    )
    head = np.frombuffer(ffi.buffer(ffi.new("oto_compressor_settings *", settings)), np.float32)
    per_db = np.pad(per_db, [(0, lib.OTO_BANDS - len(per_db)), (0, 0)])
    return np.concatenate([head, per_db.ravel().astype(np.float32)])
