"""Builds the kernel's compressors for a configuration."""

import numpy as np

from otoloop.config import Config
from otoloop.config.fitting import Bands
from otoloop.core.delays import lookahead
from otoloop.core.kernel import Pointer, ffi, lib, owned, vector_target
from otoloop.fitting import design
from otoloop.fitting.design import column

NEPERS_PER_DB = np.log(10) / 20


def build_compressors(config: Config) -> list[Pointer]:
    """One for each ear, or none for flat gain."""
    ears = config.fitting.ears.values() if config.fitting else ()
    return [_build(config, bands) for bands in ears]


def _build(config: Config, bands: Bands) -> Pointer:
    rate_hz, mic_db_spl = config.rate_hz, config.calibration.mic_db_spl
    receiver_db_spl = config.calibration.receiver_db_spl
    shapes = design.band_shapes(bands.frequencies_hz, rate_hz)
    poles, detector_gain = design.detectors(bands, rate_hz)
    attack, release = design.smoothing(bands, rate_hz)
    expansion, compression, loud_compression = design.slopes(bands)
    gain_db = column(bands, "gain_db") + mic_db_spl - receiver_db_spl
    limit_db = column(bands, "max_output_db_spl") - design.LIMIT_MARGIN_DB - receiver_db_spl
    arrays = {
        "pole_real": poles.real,
        "pole_imag": poles.imag,
        "detector_gain": detector_gain,
        "attack": attack,
        "release": release,
        "gain_db": gain_db,
        "expansion_knee_db": column(bands, "expansion_knee_db_spl") - mic_db_spl,
        "knee_db": column(bands, "knee_db_spl") - mic_db_spl,
        "loud_knee_db": column(bands, "loud_knee_db_spl") - mic_db_spl,
        "expansion": expansion,
        "compression": compression,
        "loud_compression": loud_compression,
        "band_limit_db": limit_db,
    }
    settings = {name: array.tolist() for name, array in arrays.items()} | {
        "rate_hz": rate_hz,
        "lookahead": lookahead(config),
        "bands": len(shapes),
        "bins": shapes.shape[1] - 1,
        "period_hops": design.period_hops(rate_hz),
        "peak_gain_db": (gain_db @ shapes.real).max(),
        "limit_margin_db": design.LIMIT_MARGIN_DB,
        "floor_db": -mic_db_spl,
        "deepest_expansion_db": design.DEEPEST_EXPANSION_DB,
    }
    per_db = NEPERS_PER_DB * np.hstack(
        [shapes.real / np.log(2), shapes.imag[:, 1:-1] / (2 * np.pi)]
    )
    return owned(
        lib.oto_compressor_create(
            vector_target(config.vector),
            ffi.new("oto_compressor_settings *", settings),
            ffi.from_buffer("float[]", np.ascontiguousarray(per_db, np.float32)),
        )
    )
