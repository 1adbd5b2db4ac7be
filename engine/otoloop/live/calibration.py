"""What a calibration stores, and how far it can be trusted. Every level in it was typed by a
person, and a slip of one digit is 30 dB in an ear."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, field_validator

from otoloop.config.real_ear import Curve
from otoloop.eardrum.equaliser import Coupler, response_fault
from otoloop.errors import OtoloopError
from otoloop.settings import Settings, validated

Channel = Annotated[int, Field(ge=1, le=256)]
FullScale = Annotated[float, Field(ge=40, le=180)]

AGREEING_DB = 1.5
LEVELS_APART_DB = 5
READINGS_DB_SPL = 25, 140  # that a person may give
CALIBRATOR_DB_SPL = 94  # the lowest that one makes, so that a wrong switch only lowers the gain
# In the open, a microphone hears less of the receiver than a coupler does.
LOUDEST_ECHO_DB = 6


class Reading(Settings):
    dbfs: float = Field(ge=-200, le=6, description="The tone's RMS level, in dBFS.")
    db_spl: float = Field(ge=0, le=180, description="The level that was given for it, in dB SPL.")

    @property
    def full_scale_db_spl(self) -> float:
        return self.db_spl - self.dbfs


class ChannelCalibration(Settings):
    """One microphone, and with an ear's front one, its receiver. It holds only for the device and
    channels that it names, with the knobs left alone."""

    device: str = Field(description="The device that was calibrated.")
    input_channel: Channel = Field(1, description="The microphone's channel, from 1.")
    output_channel: Channel = Field(1, description="The receiver's channel, from 1.")
    mic_db_spl: FullScale | None = Field(
        None, description="Level at the microphone of an input of RMS 1, in dB SPL."
    )
    receiver_db_spl: FullScale | None = Field(
        None, description="Level on the coupler of 1 kHz at an RMS of 1, in dB SPL."
    )
    coupler: Coupler | None = Field(
        None, description="2cc, or 711 for an ear simulator; null counts as 2cc, the loud case."
    )
    receiver_response: Curve | None = Field(
        None, description="The receiver's on the coupler; null for the loud case."
    )
    probe_return_db: float | None = Field(
        None, ge=-300, le=60, description="How loudly the start-up probe came back, in dB."
    )
    mic_readings: tuple[Reading, ...] = Field((), description="What mic_db_spl rests on.")
    receiver_readings: tuple[Reading, ...] = Field((), description="What receiver_db_spl rests on.")

    @field_validator("coupler", mode="before")
    @classmethod
    def _as_text(cls, coupler: object) -> object:
        return str(coupler) if type(coupler) is int else coupler

    @field_validator("receiver_response")
    @classmethod
    def _of_a_receiver(cls, response: Curve | None) -> Curve | None:
        if response and (fault := response_fault(response)):
            raise ValueError(fault)
        return response

    @property
    def place(self) -> tuple[str, int, int]:
        return self.device, self.input_channel, self.output_channel

    @property
    def mic_in_doubt(self) -> bool:
        """One level may be a slip, or the switch of a calibrator set 20 dB lower."""
        if not self.mic_readings or _two_levels(self.mic_readings):
            return False
        return abs(self.mic_readings[0].db_spl - CALIBRATOR_DB_SPL) > 0.5

    @property
    def may_lift_ceiling(self) -> bool:
        """In a profile that holds no readings, the probe's return is the only second opinion."""
        if self.receiver_readings:
            return _two_levels(self.receiver_readings)
        return self.echo_db is not None and self.echo_db <= LOUDEST_ECHO_DB

    @property
    def echo_db(self) -> float | None:
        """The probe's level at the microphone over its level on the coupler. Either slip that makes
        the aid too loud raises it."""
        if self.probe_return_db is None or not (self.mic_db_spl and self.receiver_db_spl):
            return None
        return self.probe_return_db + self.mic_db_spl - self.receiver_db_spl

    def check_against_readings(self) -> None:
        for key, value, readings in (
            ("mic_db_spl", self.mic_db_spl, self.mic_readings),
            ("receiver_db_spl", self.receiver_db_spl, self.receiver_readings),
        ):
            for reading in readings:
                if value and abs(value - reading.full_scale_db_spl) > AGREEING_DB:
                    raise OtoloopError(
                        f"The profile's {key} for input {self.input_channel} and output"
                        f" {self.output_channel} is {value:g}, but a reading stored with it gives"
                        f" {reading.full_scale_db_spl:.1f}. Undo the edit, or calibrate again."
                    )

    def with_mic_reading(self, reading: Reading) -> ChannelCalibration:
        """It joins an earlier reading that it confirms, or else takes its place."""
        readings = (*self.mic_readings[:1], reading)
        if not (_two_levels(readings) and _spread(readings) <= AGREEING_DB):
            readings = (reading,)
        level = min(each.full_scale_db_spl for each in readings)  # the one that gives less gain
        return self._with(mic_db_spl=round(level, 2), mic_readings=readings)

    def with_receiver_readings(
        self, readings: Sequence[Reading], unlifted_db_spl: float
    ) -> ChannelCalibration:
        """A receiver less sensitive than `unlifted_db_spl` gets a higher ceiling than it had."""
        if _spread(readings) > AGREEING_DB:
            raise OtoloopError(
                f"The two readings disagree by {_spread(readings):.1f} dB, so nothing was stored."
                " One is mistyped, or the receiver distorts, or the room drowns the quieter tone."
            )
        level = max(each.full_scale_db_spl for each in readings)  # the one that gives less output
        lift_db = unlifted_db_spl - level
        if lift_db > 0.05 and not _two_levels(readings):
            raise OtoloopError(
                f"This reading would lift the ceiling by {lift_db:.1f} dB, so it needs a second at"
                " another level, and nothing was stored. Read the meter during `--tone-seconds 10"
                " --second-tone`, then give both --meter-db-spl and --second-meter-db-spl."
            )
        return self._with(receiver_db_spl=round(level, 2), receiver_readings=readings)

    def with_coupler(self, coupler: str) -> ChannelCalibration:
        """What was measured on another is dropped."""
        named = self._with(coupler=coupler)
        if self.coupler in (None, named.coupler):
            return named
        return named._with(receiver_db_spl=None, receiver_readings=(), receiver_response=None)

    def with_response(self, response: Curve | None) -> ChannelCalibration:
        return self._with(receiver_response=response)

    def with_probe_return(self, return_db: float) -> ChannelCalibration:
        return self._with(probe_return_db=round(return_db, 2))

    def check_echo(self) -> None:
        if self.echo_db is not None and self.echo_db > LOUDEST_ECHO_DB:
            raise OtoloopError(
                f"By these levels, the microphone hears the receiver {self.echo_db:.0f} dB louder"
                " than the coupler did, so nothing was stored. The calibrator's level is typed too"
                " high, or the meter's too low."
            )

    def _with(self, **values: object) -> ChannelCalibration:
        return validated(ChannelCalibration, dict(self) | values, "These readings cannot be right")


def _two_levels(readings: Sequence[Reading]) -> bool:
    levels = [reading.dbfs for reading in readings]
    return max(levels) - min(levels) >= LEVELS_APART_DB


def _spread(readings: Sequence[Reading]) -> float:
    levels = [reading.full_scale_db_spl for reading in readings]
    return max(levels) - min(levels)
