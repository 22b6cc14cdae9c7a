"""One thread's share of a video file on NVDEC: run after run through one decoder."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from darknet2trt.cuda.driver import Stream
from darknet2trt.video import nvdec
from darknet2trt.video.annex_b import Coded
from darknet2trt.video.delivery import Delivery
from darknet2trt.video.runs import Run
from darknet2trt.video.source import Frame, Item, Reading

_FRAMES_FOR_A_WAIT = 4  # Each wait for the GPU costs a turn at the GIL.


@dataclass
class _Unfinished:
    """A run of which frames are still inside the decoder."""

    run: Run
    index: int  # of its next frame
    last_pts: float = -math.inf
    hidden: set[int | None] = field(default_factory=set)

    def note(self, packet: Coded) -> None:
        self.last_pts = max(self.last_pts, math.inf if packet.pts is None else packet.pts)
        if packet.hidden:
            self.hidden.add(packet.pts)

    def leads_into(self, run: Run | None) -> bool:
        """Whether time stamps will tell this run's frames from those of `run`."""
        if run is None or run.first_pts is None:
            return False
        return run.header == self.run.header and run.first_pts > self.last_pts


class HardwareReader:
    """It drains its decoder only when it must, as a drained one is slow to start again.

    `frame` makes a `Frame` from an index, a time stamp and pictures. `on_cpu` decodes a run that
    NVDEC gave up on.
    """

    def __init__(
        self,
        reading: Reading,
        codec: str,
        first: Any,
        frame: Callable[..., Frame],
        on_cpu: Callable[[Delivery, Run, Exception], Iterator[Frame]],
    ) -> None:
        self._reading, self._delivery = reading, Delivery(reading)
        self._codec, self._first = codec, first
        self._frame, self._on_cpu = frame, on_cpu
        self._decoder: nvdec.Nvdec | None = None
        self._header: bytes | None = None  # of the latest run
        self._unfinished: deque[_Unfinished] = deque()
        self._ready: list[Item] = []  # whose frames may still be being copied

    def read(self, runs: Iterable[Run | None]) -> Iterator[Item]:
        """None among `runs` says that the next will be long in coming."""
        try:
            for run in itertools.chain(runs, [None]):
                if self._unfinished and not self._unfinished[-1].leads_into(run):
                    yield from self._decode([None])
                if run:
                    if run.header != self._header:
                        self._drop_decoder()
                    self._header = run.header
                    self._unfinished.append(_Unfinished(run, run.first_frame))
                    yield from self._decode(run.packets)
            if self._decoder:
                self._reading.spare_decoders.append(self._decoder)
                self._decoder = None
        finally:
            self._drop_decoder()

    def _get_decoder(self) -> nvdec.Nvdec:
        """Making one takes about 50 ms, and ending one stops every thread for about 25."""
        with suppress(IndexError):  # None is spare.
            spare: nvdec.Nvdec = self._reading.spare_decoders.popleft()
            if spare.turn_to(self._first, self._header):
                return spare
            spare.close()
        assert self._reading.gpu
        return nvdec.Nvdec(self._reading.gpu, self._codec, self._first, self._header)

    def _decode(self, packets: Iterable[Coded | None]) -> Iterator[Item]:
        try:
            decoder = self._decoder = self._decoder or self._get_decoder()
            for packet in packets:
                if packet:
                    self._unfinished[-1].note(packet)
                for decoded in decoder.decode(packet):
                    self._take(decoder.stream, *decoded)
                while packet is None and self._unfinished:
                    self._finish_run()
                if len(self._ready) >= _FRAMES_FOR_A_WAIT or packet is None:
                    yield from self._hand_on()
        except nvdec.NvdecFailed as failure:
            yield from self._hand_on()
            self._drop_decoder()
            while self._unfinished:
                rest = self._unfinished.popleft()
                frames = self._on_cpu(self._delivery, rest.run, failure)
                yield from ((rest.run.number, x) for x in frames if x.index >= rest.index)
                yield rest.run.number, None

    def _take(self, stream: Stream, pointer: int, size: int, layout: Any, pts: int) -> None:
        while len(self._unfinished) > 1 and pts > self._unfinished[0].last_pts:
            self._finish_run()
        owner = self._unfinished[0]
        if pts in owner.hidden:
            return
        if owner.index % self._reading.stride == 0:
            pictures = self._delivery.from_device(stream, pointer, size, layout)
            self._ready.append((owner.run.number, self._frame(owner.index, pts, *pictures)))
        owner.index += 1

    def _finish_run(self) -> None:
        self._ready.append((self._unfinished.popleft().run.number, None))

    def _hand_on(self) -> list[Item]:
        if self._decoder:
            self._decoder.stream.synchronize()
        ready, self._ready = self._ready, []
        return ready

    def _drop_decoder(self) -> None:
        if self._decoder:
            self._decoder.stream.synchronize()  # Before other threads get its frames' buffers.
            self._decoder.close()
        self._decoder = None
