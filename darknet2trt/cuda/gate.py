"""Keeps CUDA graph captures and video decoders apart.

NVDEC waits for the whole device when it starts, changes size or ends. During a capture, on any
thread, that wait fails and spoils the capture too.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Gate:
    """Any number of threads may be inside `with gate:`, but none while one is `alone`."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._inside, self._closed = 0, False

    def __enter__(self) -> None:
        with self._changed:
            while self._closed:
                self._changed.wait()
            self._inside += 1

    def __exit__(self, *exception: object) -> None:
        with self._changed:
            self._inside -= 1
            if self._closed:
                self._changed.notify_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._closed)
            self._closed = True
        try:
            with self._changed:
                self._changed.wait_for(lambda: not self._inside)
            yield
        finally:
            with self._changed:
                self._closed = False
                self._changed.notify_all()


captures = Gate()
