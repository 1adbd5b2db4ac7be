"""A user's configuration, with the changes that were made while it ran."""

from collections.abc import Callable
from typing import Any

from otoloop.config import Config
from otoloop.config.canceller import Canceller
from otoloop.config.model import MAIN
from otoloop.core.state import State
from otoloop.live.code import with_code
from otoloop.settings import merged, validated


def changed_config(
    config: Config, state: State, canceller: Canceller, original: Callable[[str], str]
) -> Config:
    """Each program's gain, stages and fitting, and the canceller of the one in use. Nothing of the
    rig's comes with them. Ears that differ in flat gain get the lower."""
    data = config.model_dump(mode="json", exclude_unset=True)
    for name, program in state.programs.items():  # main is first, and others may be like it
        in_use = {"canceller": canceller} if name == state.program else {}
        now = with_code(program.config.model_copy(update=in_use), original)
        was = validated(Config, data).program(name)
        own: dict[str, Any] = data if name == MAIN else data["programs"][name]
        for key in ("stages", "fitting", "canceller"):
            if now.model_dump(include={key}) != was.model_dump(include={key}):
                whole = key == "fitting" and name != MAIN  # or main's would show through
                own |= now.model_dump(mode="json", include={key}, exclude_unset=not whole)
        if min(program.gains_db) != was.forward.gain_db:
            own |= merged(own, {"forward.gain_db": min(program.gains_db)})
    return validated(Config, data)
