"""What the A/B key switches between."""

from dataclasses import dataclass

from otoloop.config import Config, load_config
from otoloop.config.model import MAIN
from otoloop.errors import OtoloopError

VERSUS = "versus"
CANCELLER_ALONE = {"format", "canceller", "guard"}  # live mode keeps the guard on in any case


@dataclass(frozen=True)
class Comparison:
    """Two values of one change."""

    name: str
    a: Config | str
    b: Config | str


def compare(config: Config, versus: str | None) -> tuple[Config, Comparison]:
    """Returns the configuration to run, which may have gained a program."""
    if versus in config.programs:
        return config, Comparison("program", MAIN, str(versus))
    other = load_config(versus or ("default" if config.canceller.rule == "nlms" else "nlms"))
    if other.model_fields_set <= CANCELLER_ALONE and _differ(other, config, "canceller"):
        return config, Comparison("canceller", config, other)
    own = other.model_dump(mode="json", exclude_unset=True, exclude={"programs"})
    both = config.updated({"programs": {VERSUS: own}})
    keys = "forward", "stages", "fitting", "canceller", "limiter"
    if not _differ(both.program(VERSUS), config, *keys):
        raise OtoloopError(
            f"--versus {versus} would switch nothing: it sounds as the configuration does. The two"
            " always share one delay."
        )
    return both, Comparison("program", MAIN, VERSUS)


def _differ(one: Config, other: Config, *keys: str) -> bool:
    return one.model_dump(include=set(keys)) != other.model_dump(include=set(keys))
