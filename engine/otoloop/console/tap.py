"""The last second of sound, for readers that may be slow. Nothing here waits for them."""

from collections import deque

from otoloop.live.driver import Stretch

KEPT_STRETCHES = 200


class Tap:
    def __init__(self) -> None:
        self._stretches: deque[Stretch] = deque(maxlen=KEPT_STRETCHES)
        self.add = self._stretches.append

    def since(self, sample: int | None) -> list[Stretch]:
        """What is still kept of the stretches from there on. For None, the latest."""
        stretches = self._stretches.copy()
        if sample is None:
            return [stretches[-1]] if stretches else []
        return [stretch for stretch in stretches if stretch.sample >= sample]
