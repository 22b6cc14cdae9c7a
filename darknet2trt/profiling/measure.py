"""The measurements of `darknet2trt benchmark`."""

import time
from contextlib import closing
from statistics import median
from typing import Any

import numpy as np

from darknet2trt.cuda.timing import call_milliseconds, gpu_milliseconds
from darknet2trt.errors import SourceError
from darknet2trt.graph import Array
from darknet2trt.model import Model
from darknet2trt.pipeline import Processed, process
from darknet2trt.profiling import layers
from darknet2trt.runtime.lanes import CpuLane, GpuLane
from darknet2trt.runtime.runner import Runner
from darknet2trt.runtime.session import Session
from darknet2trt.runtime.suppress import Query
from darknet2trt.video.discover import find_sources
from darknet2trt.video.readers import Readers, SourceEnd
from darknet2trt.video.source import Frame, Reading

_SOURCE_SECONDS = 5  # A long source is read for this long.


def latency(runner: Runner, frame: Array, query: Query | None, seconds: float) -> dict[str, float]:
    """Percentiles of the milliseconds from one frame in host memory to its result."""
    times = call_milliseconds(lambda: runner.process([frame], query), seconds)
    return {f"p{n}": float(np.percentile(times, n)) for n in (50, 90, 99)}


def throughput(runner: Runner, frame: Array, query: Query | None, batch: int) -> float:
    """Frames a second in batches of this size, with the frames already on the device."""
    with runner.lane(batch) as lane:
        # A crop of the whole frame is the frame on the lane's device.
        pictures = lane.crop(frame, [(0, 0, frame.shape[1], frame.shape[0])] * batch)

        def once() -> None:
            lane.submit(pictures, query)
            lane.collect()

        return 1000 * batch / median(call_milliseconds(once))


def stages(runner: Runner, frame: Array, query: Query | None) -> dict[str, float]:
    """Milliseconds of each stage for one frame."""
    runner.process([frame], query)
    with runner.lane(1) as lane:
        if isinstance(lane, CpuLane):
            return {
                name: median(call_milliseconds(x, 0.2))
                for name, x in lane.stages(frame, query).items()
            }
        assert isinstance(lane, GpuLane) and runner.gpu

        def upload() -> None:
            lane.surfaces([frame], shrink=True)
            lane.wait()

        with runner.gpu:
            times = {
                name: gpu_milliseconds(lane.session.stream, x) for name, x in lane.stages().items()
            }
            return {"upload": median(call_milliseconds(upload, 0.2))} | times


def by_layer(runner: Runner, network: Any) -> dict[str, float]:
    """Milliseconds of each layer for one frame."""
    if runner.gpu is None:
        assert isinstance(network, Model)
        return layers.on_cpu(network)
    with runner.lane(1) as lane, runner.gpu:
        assert isinstance(lane, GpuLane)
        return layers.on_gpu(Session(lane.session.engine, 1))  # A profiled context stays slow.


def first_frame(source: str) -> Array:
    with Readers(find_sources(source)[:1], Reading(images=True), 1) as inbox:
        while not inbox.failure:
            for _, _, content in inbox.take(0.1):
                if isinstance(content, Frame) and content.image is not None:
                    return content.image
                if isinstance(content, SourceEnd | SourceError):
                    error = content.error if isinstance(content, SourceEnd) else content
                    raise error or SourceError(f"{source}: has no frames.")
        raise inbox.failure


def source_rates(runner: Runner, source: str, query: Query | None) -> dict[str, float]:
    """Frames a second of reading a source with nothing else to do, and of the whole pipeline."""

    def read_only(deadline: float) -> int:
        sources, frames = find_sources(source), 0
        with Readers(sources, Reading(gpu=runner.gpu), runner.batch) as inbox:
            left = len(sources)
            while left and not inbox.failure and time.perf_counter() < deadline:
                contents = [message.content for message in inbox.take(0.03)]
                frames += sum(isinstance(x, Frame) for x in contents)
                left -= sum(isinstance(x, SourceEnd) for x in contents)
        return frames

    def whole(deadline: float) -> int:
        frames = 0
        with closing(
            process(runner, find_sources(source), Reading(gpu=runner.gpu), lambda: query)
        ) as events:
            for _, event in events:
                frames += isinstance(event, Processed)
                if time.perf_counter() >= deadline:
                    break
        return frames

    whole(0)  # Builds and loads what it needs.
    rates = {}
    for name, count in (("reading", read_only), ("end_to_end", whole)):
        start = time.perf_counter()
        rates[name] = count(start + _SOURCE_SECONDS) / (time.perf_counter() - start)
    return rates
