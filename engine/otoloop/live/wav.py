"""A float WAV file that can be opened at any moment while it grows, even after `kill -9`."""

import struct
from pathlib import Path

from otoloop.sound import Samples

HEADER_BYTES = 80
RIFF_LIMIT = 0xFFFF_FFFF


class GrowingWav:
    """Past 4 GB it turns into RF64, for which a JUNK chunk keeps room."""

    def __init__(self, path: Path, rate_hz: int, channels: int) -> None:
        self._file = path.open("xb", buffering=0)
        self._rate_hz, self._channels = rate_hz, channels
        self._data_bytes = 0
        self.commit()

    def append(self, samples: Samples) -> None:
        data = memoryview(samples.astype("<f4").tobytes())
        self._file.seek(HEADER_BYTES + self._data_bytes)
        written = 0
        while written < len(data):
            written += self._file.write(data[written:])
        self._data_bytes += written

    def commit(self) -> None:
        """Make the header count what has been appended."""
        data, frame = self._data_bytes, 4 * self._channels
        whole = HEADER_BYTES - 8 + data
        if whole < RIFF_LIMIT:
            sizes = struct.pack("<4sI4s4sI28x", b"RIFF", whole, b"WAVE", b"JUNK", 28)
        else:
            sizes = struct.pack("<4sI4s4sI", b"RF64", RIFF_LIMIT, b"WAVE", b"ds64", 28)
            sizes, data = sizes + struct.pack("<QQQI", whole, data, data // frame, 0), RIFF_LIMIT
        layout = 3, self._channels, self._rate_hz, self._rate_hz * frame, frame, 32
        self._file.seek(0)
        self._file.write(sizes + struct.pack("<4sIHHIIHH4sI", b"fmt ", 16, *layout, b"data", data))

    def close(self) -> None:
        self._file.close()
