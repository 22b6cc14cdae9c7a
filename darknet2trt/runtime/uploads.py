"""Takes host arrays to the GPU through pinned memory."""

import numpy as np

from darknet2trt.cuda import driver
from darknet2trt.graph import Array

_RING_BYTES, _PIECE_BYTES = 16 << 20, 2 << 20


class Uploader:
    """A ring of pinned memory. Each piece crosses the bus while the next is copied in."""

    def __init__(self, stream: driver.Stream) -> None:
        self._stream, self._ring, self._used = stream, driver.Pinned(_RING_BYTES), 0

    def upload(self, to: int, array: Array) -> None:
        flat = np.ascontiguousarray(array).reshape(-1)
        for start in range(0, flat.size, _PIECE_BYTES):
            piece = flat[start : start + _PIECE_BYTES]
            if self._used + piece.size > _RING_BYTES:
                self.finish()
            self._ring.bytes[self._used : self._used + piece.size] = piece
            self._stream.copy(to + start, self._ring.pointer + self._used, piece.size)
            self._used += piece.size

    def finish(self) -> None:
        """Waits for the stream, after which the ring is free."""
        self._stream.synchronize()
        self._used = 0
