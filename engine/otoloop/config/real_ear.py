"""The `real_ear` section of a configuration: the acoustics of the listener's ears."""

from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from otoloop.settings import Settings

Vent = Literal["sealed", "open"] | Annotated[float, Field(ge=0.5, le=5)] | None
REAL_EAR_DB = -20, 35  # beyond these, a value is a level or a slip


class Curve(Settings):
    frequencies_hz: tuple[Annotated[float, Field(ge=10, le=48_000)], ...] = Field(
        min_length=1, max_length=400, description="Rising, in Hz."
    )
    values_db: tuple[Annotated[float, Field(ge=-200, le=200)], ...] = Field(
        description="One for each frequency, in dB."
    )

    @classmethod
    def of(cls, frequencies_hz: ArrayLike, values_db: ArrayLike) -> Self:
        """Rounded for a file."""
        hz, db = np.asarray(frequencies_hz).round(1), np.asarray(values_db).round(2) + 0.0
        return cls(frequencies_hz=hz.tolist(), values_db=db.tolist())

    def at(self, frequencies_hz: ArrayLike) -> NDArray[np.float64]:
        return between(frequencies_hz, self.frequencies_hz, self.values_db)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.values_db) != len(self.frequencies_hz):
            raise ValueError("values_db needs one value for each of frequencies_hz.")
        if any(low >= high for low, high in pairwise(self.frequencies_hz)):
            raise ValueError("frequencies_hz must rise.")
        return self


def between(
    frequencies_hz: ArrayLike, known_hz: ArrayLike, values: ArrayLike
) -> NDArray[np.float64]:
    """Straight lines on a logarithmic frequency axis, level beyond the ends."""
    at = np.log(np.maximum(np.asarray(frequencies_hz, float), 1))
    return np.asarray(np.interp(at, np.log(known_hz), np.asarray(values, float)))


class RealEar(Settings):
    vent: Vent = Field(
        None, description="A sealed ear (as with null), an open dome, or a vent's diameter in mm."
    )
    reug: Curve | None = Field(
        None, description="The open ear's gain, from free field to eardrum; null for an adult's."
    )
    recd: Curve | None = Field(
        None, description="The level in the sealed ear less a 2 cc coupler's; null for an adult's."
    )

    @model_validator(mode="after")
    def _of_an_ear(self) -> Self:
        low, high = REAL_EAR_DB
        for key, curve in (("REUG", self.reug), ("RECD", self.recd)):
            for value in curve.values_db if curve else ():
                if not low <= value <= high:
                    raise ValueError(
                        f"an ear's {key} lies from {low} to {high} dB, so it cannot be {value:g}."
                        " Is that a level in dB SPL?"
                    )
            if curve and curve.at([1000, 2000, 3000, 4000]).mean() < -3:
                raise ValueError(f"the {key} is negative from 1 to 4 kHz. Is its sign reversed?")
        return self


class RealEars(RealEar):
    """Its own keys hold for both ears."""

    left: RealEar | None = Field(None, description="What differs in the left ear.")
    right: RealEar | None = Field(None, description="What differs in the right ear.")

    def of(self, side: str) -> RealEar:
        own = getattr(self, side) or self
        return RealEar(
            vent=own.vent or self.vent, reug=own.reug or self.reug, recd=own.recd or self.recd
        )

    @property
    def given(self) -> bool:
        return any(value for side in ("left", "right") for _, value in self.of(side))
