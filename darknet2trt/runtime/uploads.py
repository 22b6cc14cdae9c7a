"""Takes host arrays to the GPU through pinned memory."""

import functools
import os
import queue
import threading

import numpy as np

from darknet2trt.cuda import driver
from darknet2trt.graph import Array

_RING_BYTES, _PIECE_BYTES = 16 << 20, 1 << 20
_MAX_HELPERS = 5


class Uploader:
    """One core copies a 1080p frame into pinned memory more slowly than the network runs. So the
    frame goes in pieces, which threads copy side by side while earlier ones cross the bus."""

    def __init__(self, stream: driver.Stream, helpers: bool = True) -> None:
        self._stream, self._ring, self._used = stream, driver.Pinned(_RING_BYTES), 0
        self._jobs = _helpers() if helpers else None

    def upload(self, to: int, array: Array) -> None:
        flat = np.ascontiguousarray(array).reshape(-1)
        for start in range(0, flat.size, _RING_BYTES):
            self._upload_fitting(to + start, flat[start : start + _RING_BYTES])

    def finish(self) -> None:
        """Waits for the stream, after which the ring is free."""
        self._stream.synchronize()
        self._used = 0

    def _upload_fitting(self, to: int, data: Array) -> None:
        if self._used + data.size > _RING_BYTES:
            self.finish()
        staged, pointer = (
            self._ring.bytes[self._used :][: data.size],
            self._ring.pointer + self._used,
        )
        self._used += data.size
        starts = range(0, data.size, _PIECE_BYTES)
        copied: queue.SimpleQueue[int] = queue.SimpleQueue()
        for start in starts[1:] if self._jobs else ():
            assert self._jobs
            self._jobs.put((staged, data, start, copied))
        for number, own in enumerate(starts):
            if number == 0 or not self._jobs:
                _copy_piece(staged, data, own, copied)
            start = copied.get()
            self._stream.copy(to + start, pointer + start, min(_PIECE_BYTES, data.size - start))


Job = tuple[Array, Array, int, "queue.SimpleQueue[int]"]


def _copy_piece(staged: Array, data: Array, start: int, copied: "queue.SimpleQueue[int]") -> None:
    staged[start : start + _PIECE_BYTES] = data[start : start + _PIECE_BYTES]  # Releases the GIL.
    copied.put(start)


@functools.cache
def _helpers() -> "queue.SimpleQueue[Job] | None":
    """Daemon threads, as an executor would refuse work once the main thread has returned."""
    jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()

    def work() -> None:
        while True:
            _copy_piece(*jobs.get())

    count = min(_MAX_HELPERS, (os.cpu_count() or 1) // 2)
    for _ in range(count):
        threading.Thread(target=work, name="darknet2trt-upload", daemon=True).start()
    return jobs if count else None
