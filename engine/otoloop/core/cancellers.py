"""Every canceller that an engine has used. Each stays, with what it has learned."""

from collections.abc import Sequence
from pathlib import Path

from otoloop.config import Config
from otoloop.config.canceller import Canceller
from otoloop.config.steps import names_code
from otoloop.core.kernel import Pointer, ffi
from otoloop.core.registry import build_cancellers
from otoloop.errors import OtoloopError
from otoloop.files import existing_file


class Cancellers:
    def __init__(self, config: Config, round_trip: int, given: Sequence[Pointer] | None) -> None:
        """Those `given`, one for each channel, stand in for the configuration's."""
        self.given = given is not None
        self._arrays: dict[tuple[tuple[str, bytes], int], Pointer] = {}
        self._parts: list[Pointer] = []
        if given is not None and len(given) != config.channels:
            raise OtoloopError(f"Give {config.channels} cancellers, one for each microphone.")
        count = config.microphones
        for ear in range(config.ears if given else 0):
            self._keep(config, ear, (given or [])[ear * count :][:count])
        self.first = [c for ear in range(config.ears) for c in self.get(config, ear, round_trip)]

    def get(self, config: Config, ear: int, lead_room: int) -> Pointer:
        """An array with one for each of the ear's microphones."""
        array = self._arrays.get((_identity(config), ear))
        if array is None or any(part and part.failed for part in array):
            array = self._keep(config, ear, build_cancellers(config, ear, lead_room))
        return array

    @property
    def lead(self) -> int:
        """The furthest that any looks ahead of the round trip."""
        return max((part.lead for part in self._parts if part), default=0)

    def failed(self, settings: Canceller, ear: int) -> bool:
        """Whether the newest canceller with these settings has given up."""
        arrays = [
            a
            for (key, e), a in list(self._arrays.items())
            if e == ear and key[0] == _name(settings)
        ]
        return bool(arrays) and any(part and part.failed for part in arrays[-1])

    def _keep(self, config: Config, ear: int, parts: Sequence[Pointer]) -> Pointer:
        self._parts += parts
        array = self._arrays[_identity(config), ear] = ffi.new("oto_canceller *[]", list(parts))
        return array


def _identity(config: Config) -> tuple[str, bytes]:
    rule = str(config.canceller.rule)
    return _name(config.canceller), existing_file(rule).read_bytes() if names_code(rule) else b""


def _name(canceller: Canceller) -> str:
    """Equal for equal cancellers, however they were written. Of a start path only the name counts,
    since a recording keeps a copy of it."""
    settings = canceller.model_dump(mode="json")
    start = settings.pop("start_path", None)
    return f"{settings} {start and Path(start).name}"
