"""Every key of a study file. A study also takes each key of a loopback scene."""

from os import PathLike, fspath
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from otoloop.loopback.scene import Scene, SearchOrNot
from otoloop.settings import Settings


def _as_list(value: Any) -> Any:
    values = value.tolist() if hasattr(value, "tolist") else value
    values = values if isinstance(values, list | tuple | range) else [values]
    return [fspath(item) if isinstance(item, PathLike) else item for item in values]


Names = Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1)]
Grid = dict[str, Annotated[list[Any], BeforeValidator(_as_list), Field(min_length=1)]]


class Aid(Settings):
    """One entry of `configs`: a preset's or a file's name alone, or these keys."""

    name: str | None = Field(None, description="Its label in the results.")
    config: str = Field("default", description="A preset or a YAML file.")
    rule: str | None = Field(None, description="The rule that fits it to each listener.")
    set: dict[str, Any] = Field({}, description="Settings for this entry alone.")
    vary: Grid = Field({}, description="Settings to vary for this entry alone.")
    canceller: Any = Field(None, description="Your own canceller, as FILE.py:Class.")
    options: dict[str, Any] = Field({}, description="Arguments for your own canceller.")

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, entry: Any) -> Any:
        return {"config": entry} if isinstance(entry, str) else entry


class Listeners(Settings):
    """A file's name alone, or these keys."""

    file: str = Field(description="Audiograms, in any layout that `otoloop fit` reads.")
    only: Annotated[list[str], BeforeValidator(lambda x: list(map(str, _as_list(x))))] = Field(
        [], description="The listeners to take; by default all."
    )
    ear: str | None = Field(None, description="Fit only left or right, or both.")
    columns: dict[str, str] = Field({}, description="What headings mean, as for fit's --column.")
    no_response: float | Literal["skip"] | None = Field(
        None, description="The threshold to fit where there was no response, in dB HL."
    )
    skip_faulty: bool = Field(False, description="Leave out those whose values cannot be fitted.")

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, entry: Any) -> Any:
        return {"file": fspath(entry)} if isinstance(entry, str | PathLike) else entry


class Study(Scene):
    format: int = Field(1, ge=1, le=1, description="Version of this file format.")
    title: str = Field("Study", description="The report's title.", coerce_numbers_to_str=True)
    configs: Annotated[list[Aid], BeforeValidator(_as_list), Field(min_length=1)] = Field(
        default_factory=lambda: [Aid()], description="The aids to compare."
    )
    set: dict[str, Any] = Field({}, description="Settings for every aid.")
    vary: Grid = Field({}, description="For every aid, settings with a list of values to try.")
    sounds: Names = Field(description="Sound files or patterns, or speech or noise.")
    paths: dict[str, Names] = Field(
        min_length=1,
        description="Path files or patterns, each as 'FIRST' or 'FIRST then SECOND@10'; or named"
        " groups of them, which are reported apart.",
    )
    listeners: Listeners | None = Field(None, description="Each is fitted with every aid.")
    rule: str | None = Field(
        None, description="For aids that name none: nal-rp, or none for no fit."
    )
    changes: Annotated[list[str], BeforeValidator(_as_list)] = Field(
        [], description="Changes to the running engine, as NAME=VALUE@SECONDS."
    )
    pairing: Literal["all", "rotate"] = Field(
        "all", description="Every combination of sound, path and listener, or each in turn."
    )
    repeats: int = Field(1, ge=1, le=10_000, description="Runs of each case, with seeds in a row.")
    search: SearchOrNot = Field(None, description="Another name for find_gain.")

    @model_validator(mode="after")
    def _searches(self) -> Self:
        vars(self)["find_gain"] = self.find_gain or self.search
        return self

    @field_validator("paths", mode="before")
    @classmethod
    def _as_groups(cls, paths: Any) -> Any:
        return {str(k): v for k, v in paths.items()} if isinstance(paths, dict) else {"": paths}
