"""A modelled receiver that distorts. kernels/drivers/saturation.h has the model."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from otoloop.settings import Settings
from otoloop.units import from_db


class Saturation(Settings):
    saturation_dbfs: Annotated[float, Field(ge=-100, le=40)] | None = Field(
        None, description="The peak level at which the receiver saturates softly, in dBFS."
    )
    saturation_lag_us: float = Field(
        0, ge=0, le=1000, description="Time constant by which what saturates lags the drive, in µs."
    )
    saturation_asymmetry: float = Field(
        0, ge=-0.5, le=0.5, description="How lopsided the saturation is, for even harmonics."
    )

    @model_validator(mode="after")
    def _has_a_level(self) -> Self:
        if self.saturation_dbfs is None and (self.saturation_lag_us or self.saturation_asymmetry):
            raise ValueError("A lag or an asymmetry needs saturation_dbfs too.")
        return self

    def kernel_settings(self, rate_hz: int, reach: int) -> dict[str, float]:
        """An `oto_saturation_settings`."""
        if self.saturation_dbfs is None:
            return {"reach": 0}
        return {
            "peak": from_db(self.saturation_dbfs),
            "lag": self.saturation_lag_us * rate_hz / 1e6,
            "asymmetry": self.saturation_asymmetry,
            "reach": reach,
        }
