"""A researcher's own canceller, written in Python, behind the kernel's canceller interface."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from otoloop.core.kernel import Pointer, ffi, lib, owned
from otoloop.errors import OtoloopError


class Canceller(Protocol):
    """Any class with these two members will do."""

    filter: NDArray[Any]
    """The estimated path, first tap first, from the end of the round trip. Its length is fixed."""

    def cancel(self, played: NDArray[np.float64], mic: NDArray[np.float64]) -> ArrayLike:
        """Return up to 16 samples of `mic` less the feedback, and adapt.

        Row i of `played` is what was played, newest first, so `played @ filter` is the feedback.
        """


class Adapter:
    """Owns the `oto_canceller` that calls a Python one. C cannot pass an exception on, so it is
    kept, and raised by `check`."""

    def __init__(self, canceller: Canceller) -> None:
        self._canceller, self.name = canceller, type(canceller).__name__
        shape = np.shape(getattr(canceller, "filter", None))  # type: ignore[arg-type]
        if not hasattr(canceller, "cancel") or len(shape) != 1:
            raise OtoloopError(f"{self.name} needs a method `cancel` and an array `filter`.")
        if not 0 < shape[0] <= lib.OTO_MAX_FILTER:
            raise OtoloopError(f"{self.name}.filter may have 1 to {lib.OTO_MAX_FILTER} taps.")
        self._error: BaseException | None = None
        self._reversed = np.array(canceller.filter[::-1], np.float32)
        callback = ffi.callback(
            "void(oto_canceller *, const oto_span *)", self._cancel, onerror=self._keep_error
        )
        taps = ffi.from_buffer("float[]", self._reversed)
        members = {"cancel": callback, "filter": taps, "length": shape[0], "attenuation": 1}
        # A result's engine outlives the loop, and holds only this pointer.
        self.pointer = owned(ffi.new("oto_canceller *", members), lambda _: None, (callback, taps))

    def check(self) -> None:
        if self._error:
            raise self._error

    def _keep_error(self, kind: object, error: BaseException, traceback: Any) -> None:
        self._error = error.with_traceback(traceback)

    def _cancel(self, _: Pointer, span: Pointer) -> None:
        if self._error:
            return
        first, count, taps = span.first, span.count, len(self._reversed)
        recent = _floats(span.reference + first - (taps - 1), taps - 1 + count).astype(float)
        played = sliding_window_view(recent, taps)[:, ::-1].copy()
        mic = _floats(span.mic + first, count).astype(float)
        if span.adapting:
            cancelled = np.asarray(self._canceller.cancel(played, mic))
        else:
            cancelled = mic - played @ self._canceller.filter
        if cancelled.shape != (count,) or np.shape(self._canceller.filter) != (taps,):
            raise OtoloopError(
                f"{self.name}.cancel must return one sample for each of `mic`, and keep the"
                " length of `filter`."
            )
        if not (np.abs(cancelled).max() < 1e15 and np.abs(self._canceller.filter).max() < 1e15):
            raise OtoloopError(f"{self.name} diverged: it gave NaN, infinite or huge values.")
        _floats(span.cancelled + first, count)[:] = cancelled
        self._reversed[::-1] = self._canceller.filter


def adapters_for(maker: Callable[[], Canceller] | None, channels: int) -> list[Adapter]:
    if maker is not None and not callable(maker):
        raise OtoloopError(
            "Pass the canceller's class, or a function that makes one for each microphone."
        )
    return [Adapter(maker()) for _ in range(channels)] if maker else []


def _floats(pointer: Pointer, count: int) -> NDArray[np.float32]:
    return np.frombuffer(ffi.buffer(pointer, 4 * count), np.float32)
