"""The `canceller` section of a configuration."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    SerializerFunctionWrapHandler,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from otoloop.config.steps import names_code
from otoloop.settings import Settings

Prefilter = Annotated[tuple[Annotated[float, Field(ge=-100, le=100)], ...], Field(max_length=16)]

_ANY = {"rule", "taps", "frozen", "start_path"}
OWN_KEYS = _ANY | {"options"}  # with a file as the rule; any other key is one of its options
_LMS = _ANY | {
    "exact",
    "assist",
    "step",
    "forgetting",
    "epsilon",
    "whitener",
    "lpc_order",
    "band_limit",
}
KEYS_OF_RULE = {
    "off": {"rule"},
    "kalman": _ANY | {"tail_ms"},
    "nlms": _LMS,
    "pnlms": _LMS | {"floor"},
    "ipnlms": _LMS | {"alpha"},
    "ipnlms-l0": _LMS | {"alpha", "beta"},
    "slms": _LMS | {"p", "c"},
}


class Canceller(Settings):
    rule: Literal["kalman", "slms", "nlms", "pnlms", "ipnlms", "ipnlms-l0", "off"] = Field(
        "kalman", description="The algorithm, or a .py or .c file with your own."
    )
    taps: int = Field(100, ge=1, le=1024, description="Length of the modelled path, in samples.")
    frozen: bool = Field(False, description="Start with adaptation stopped.")
    start_path: Path | None = Field(
        None, description="A saved or measured feedback path to start from; null to start cold."
    )

    tail_ms: float = Field(
        48, ge=0, le=100, description="Kalman: room echoes to model behind the taps, in ms."
    )
    exact: bool = Field(
        False, description="LMS rules: update every sample as the paper does, not every 16."
    )
    assist: bool = Field(
        True,
        description="LMS rules, unless exact: raise the step at the start and while the loop rings,"
        " and swing the phase on steady tones.",
    )
    step: float = Field(0.005, ge=0, le=1, description="LMS rules: the step size μ, a ratio.")
    forgetting: float = Field(
        0.95, ge=0, lt=1, description="LMS rules: ρ, the share of the power estimate kept a sample."
    )
    epsilon: float = Field(
        1e-6, ge=1e-20, le=1, description="LMS rules: ε, added to the power, in full scale squared."
    )
    whitener: Prefilter = Field(
        (1, -2, 1),
        description="LMS rules: taps of the fixed whitening filter; [1] for none. At multiples of"
        " 16 kHz the default's taps are spread out, as are the band limit's.",
    )
    lpc_order: int = Field(
        0, ge=0, le=63, description="LMS rules: whiten by running LPC of this order; 0 for fixed."
    )
    band_limit: Prefilter = Field(
        (1, -1.2, 0.36), description="LMS rules: taps of a filter inside the path; [1] for none."
    )
    p: float = Field(1.5, gt=0, le=2, description="SLMS: the norm's order. 2 gives NLMS.")
    c: float = Field(1e-6, ge=1e-12, le=1, description="SLMS: added to each tap's magnitude.")
    alpha: float = Field(
        0, ge=-1, le=1, description="IPNLMS rules: α, from even (-1) to proportionate (1)."
    )
    beta: float = Field(
        5, gt=0, le=1e6, description="IPNLMS-l0: β, the inverse of the smallest tap that counts."
    )
    floor: float = Field(
        0.01, ge=1e-9, le=1, description="PNLMS: the least weight of a tap, over the largest."
    )
    options: dict[str, Any] = Field({}, description="A file's own parameters and settings.")

    @property
    def is_file(self) -> bool:
        return _is_code(self.rule)

    @model_validator(mode="before")
    @classmethod
    def _gather_options(cls, keys: Any) -> Any:
        if not (isinstance(keys, dict) and _is_code(keys.get("rule"))):
            return keys
        if not isinstance(options := keys.get("options", {}), dict):
            return keys
        others = {key: value for key, value in keys.items() if key not in OWN_KEYS}
        return {key: keys[key] for key in keys if key in OWN_KEYS} | {"options": options | others}

    @field_validator("rule", mode="wrap")
    @classmethod
    def _or_a_file(cls, rule: Any, built_in: ValidatorFunctionWrapHandler) -> Any:
        return str(rule).strip() if _is_code(rule) else built_in(rule)

    @model_validator(mode="after")
    def _every_key_acts(self) -> Self:
        if self.is_file:
            return self
        if self.options:
            raise ValueError("'options' are for a rule that is a .py or .c file.")
        for key in self.model_fields_set - KEYS_OF_RULE[self.rule] - {"options"}:
            if self.rule != "off" and getattr(self, key) != Canceller.model_fields[key].default:
                rules = ", ".join(rule for rule, keys in KEYS_OF_RULE.items() if key in keys)
                raise ValueError(f"'{key}' does nothing under the rule {self.rule}, only: {rules}.")
        for key in ("whitener", "band_limit"):
            if not getattr(self, key) or getattr(self, key)[0] == 0:
                raise ValueError(f"'{key}' needs a first tap that is not 0; [1] means no filter.")
        return self

    @model_serializer(mode="wrap")
    def _only_keys_that_act(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        acting = KEYS_OF_RULE.get(self.rule, _ANY)
        return {k: value for k, value in handler(self).items() if k in acting} | self.options


def _is_code(rule: object) -> bool:
    return isinstance(rule, str | Path) and names_code(str(rule))
