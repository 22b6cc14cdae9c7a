"""Times GPU work with events, and calls with the host's clock."""

import statistics
import time
from collections.abc import Callable

from darknet2trt.cuda import driver

_ROUNDS, _REPLAYS = 9, 10


def gpu_milliseconds(stream: driver.Stream, enqueue: Callable[[], object]) -> float:
    """The median time of what `enqueue` puts on `stream`, replayed as a CUDA graph."""
    enqueue()
    stream.synchronize()
    graph, start, end = (
        stream.capture(enqueue),
        driver.Event(timing=True),
        driver.Event(timing=True),
    )

    def one_round() -> float:
        start.record(stream.handle)
        for _ in range(_REPLAYS):
            graph.launch(stream)
        end.record(stream.handle)
        stream.synchronize()
        return end.milliseconds_since(start) / _REPLAYS

    one_round()  # Lets the clocks rise.
    return statistics.median(one_round() for _ in range(_ROUNDS))


def call_milliseconds(call: Callable[[], object], seconds: float = 0.5) -> list[float]:
    """How long each of many calls takes, after a few that are not counted."""
    for _ in range(3):
        call()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(times) < 5:
        call()
        times.append(1000 * (time.perf_counter() - start))
    return times
