"""Decodes one camera's packets: H.264 and HEVC on NVDEC where that works, and the rest on the CPU.

The CPU always begins. Its first key frame shows the size, the colours and whether NVDEC can take
the stream. NVDEC then decodes that key frame again and carries on, until the header changes.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import av
from av.video.frame import PictureType

from darknet2trt.cuda import driver
from darknet2trt.errors import DeviceError
from darknet2trt.runtime.surfaces import Layout
from darknet2trt.sources.ffmpeg import quarter_turns
from darknet2trt.sources.live.connection import Video
from darknet2trt.sources.live.packets import AnnexB, KeyFrame
from darknet2trt.sources.live.shedding import Account
from darknet2trt.sources.nvdec import decoder as nvdec
from darknet2trt.sources.nvdec.bitstream import Coded
from darknet2trt.sources.source import Reading
from darknet2trt.sources.transfer import Pictures, Transfer

log = logging.getLogger(__name__)

# An NVDEC decoder that starts or ends holds up all cameras, so no camera may do that often.
MOST_STARTS, STARTS_SECONDS = 3, 60.0
PAUSE_AFTER_FAILURE = 300.0  # seconds
RESERVED_BYTES = 768 << 20  # of GPU memory, which decoders leave to the network and the frames
_MOST_HELD = 32  # packets by which the CPU's key frame may lag behind its packet
_ONE_THREAD_PIXELS = 2560 * 1440
# The driver starts one decoder at a time, and threads that wait for it there spin.
_starting = threading.Lock()


class Decoded(NamedTuple):
    pts: int | None
    turns: int
    pictures: Callable[[], Pictures]
    """Copies or converts the frame, if it is wanted. Call it before asking for the next one."""


class LiveDecoder:
    """It outlasts connections, so a camera that comes back finds its NVDEC decoder waiting."""

    def __init__(self, label: str, reading: Reading, account: Account) -> None:
        self._label, self._reading, self._transfer = label, reading, Transfer(reading)
        self._account = account
        self._cpu: Any = None
        self._annex_b: AnnexB | None = None  # if NVDEC may take this connection
        self._gpu: _GpuDecoder | None = None
        self._on_gpu = False
        self._candidate: KeyFrame | None = None  # NVDEC starts here when the CPU has decoded it
        self._held: list[Any] = []  # the packets since then
        self._refused: bytes | None = None  # the header of a stream that NVDEC does not take
        self._starts: deque[float] = deque(maxlen=MOST_STARTS)
        self._not_before = 0.0
        self.needs_key_frame = False
        """Whether packets are missing, so that only a key frame may come next."""

    def begin(self, video: Video) -> None:
        """Readies it for the packets of a new connection."""
        self._cpu = video.decoder
        self._cpu.thread_type = "AUTO"  # Each further thread holds back a frame.
        self._cpu.thread_count = (
            1 if self._cpu.width * self._cpu.height <= _ONE_THREAD_PIXELS else 4
        )
        codec, self._annex_b = self._cpu.codec.canonical_name, None
        if self._reading.gpu and self._reading.nvdec and codec in ("h264", "hevc"):
            self._annex_b = AnnexB(codec, self._cpu.extradata or b"")
        self._on_gpu, self._candidate, self.needs_key_frame = False, None, False

    def decode(self, packet: Any) -> Iterator[Decoded]:
        """The frames that `packet` completes. A damaged packet completes none."""
        resuming, self.needs_key_frame = self.needs_key_frame, False
        try:
            key = self._annex_b.key_frame(packet) if self._annex_b and packet.is_keyframe else None
            if self._on_gpu:
                assert self._gpu and self._annex_b
                if not packet.is_keyframe:
                    return (yield from self._gpu.decode(self._annex_b.frame(packet)))
                if key and key.header == self._gpu.header and (key.clean or not resuming):
                    start = self._gpu.restart if resuming else self._gpu.decode
                    return (yield from start(key.coded))
                yield from () if resuming else self._gpu.drain()
                self._on_gpu, resuming = False, True
            if resuming:
                self._cpu.flush_buffers()
                self._candidate = None
            yield from self._decode_on_cpu(packet, key)
        except nvdec.NvdecFailed as failure:
            self._give_up(failure)
            self.needs_key_frame = True

    def close(self) -> None:
        """Leaves the NVDEC decoder to be closed with those of the files."""
        if self._gpu:
            with suppress(nvdec.NvdecFailed):
                self._gpu.drain()
            self._reading.spare_decoders.append(self._gpu.decoder)
        self._gpu = None

    def _decode_on_cpu(self, packet: Any, key: KeyFrame | None) -> Iterator[Decoded]:
        if self._candidate and len(self._held) < _MOST_HELD and not (key and self._differs(key)):
            self._held.append(packet)
        else:
            wanted = key and key.header != self._refused and time.monotonic() >= self._not_before
            self._candidate, self._held = key if wanted else None, []
        try:
            frames = self._cpu.decode(packet)
        except av.FFmpegError:  # Usual when joining between key frames.
            return
        for frame in frames:
            if (key := self._candidate) and (frame.pts or 0) == key.coded.pts:
                held, self._candidate, self._held = self._held, None, []
                if (first := self._move_to_gpu(key, frame)) is not None:
                    yield from first
                    for later in held:
                        yield from self.decode(later)
                        if self.needs_key_frame:
                            break
                    return
            turns = quarter_turns(frame)
            yield Decoded(frame.pts, turns, partial(self._transfer.from_host, frame, turns))

    def _differs(self, key: KeyFrame) -> bool:
        assert self._candidate
        return key.header != self._candidate.header

    def _move_to_gpu(self, key: KeyFrame, frame: Any) -> list[Decoded] | None:
        """NVDEC's first frames, or None if the CPU is to go on. It has decoded `key` as `frame`."""
        gpu = self._reading.gpu
        assert gpu and self._annex_b
        if frame.pict_type != PictureType.I:
            return None
        if obstacle := nvdec.obstacle(gpu, self._cpu, frame):
            log.info("%s is decoded on the CPU, as %s.", self._label, obstacle)
            self._refused = key.header
            return None
        setup = _Setup(
            self._annex_b.codec, frame, key.header, "LOW" if self._cpu.has_b_frames else "ZERO"
        )
        try:
            if self._gpu and self._gpu.reuse_for(setup):
                frames = self._gpu.restart(key.coded)
            elif (started := self._start_gpu(gpu, setup, key)) is not None:
                frames = started
            else:
                return None
        except (nvdec.NvdecFailed, DeviceError) as failure:
            self._give_up(failure)
            return None
        self._on_gpu = True
        return frames

    def _start_gpu(self, gpu: driver.Gpu, setup: "_Setup", key: KeyFrame) -> list[Decoded] | None:
        now = time.monotonic()
        if len(self._starts) == MOST_STARTS and now - self._starts[0] < STARTS_SECONDS:
            return None
        self._starts.append(now)
        with self._reading.shedder.away(self._account), _starting:
            if self._reading.stop.is_set():
                return None
            self._close_gpu()
            self._gpu = _GpuDecoder(gpu, setup, self._transfer)
            return self._gpu.restart(key.coded)

    def _give_up(self, failure: Exception) -> None:
        reason = " ".join(str(failure).split())
        log.info("%s is decoded on the CPU for now, as NVDEC failed: %s", self._label, reason)
        self._not_before = time.monotonic() + PAUSE_AFTER_FAILURE
        self._close_gpu()

    def _close_gpu(self) -> None:
        if self._gpu:
            self._gpu.decoder.close()
        self._gpu, self._on_gpu = None, False


class _Setup(NamedTuple):
    codec: str
    first: Any
    header: bytes
    latency: nvdec.Latency


class _GpuDecoder:
    """An NVDEC decoder that gives each frame as early as FFmpeg would."""

    def __init__(self, gpu: driver.Gpu, setup: _Setup, transfer: Transfer) -> None:
        if driver.call("cuMemGetInfo") < RESERVED_BYTES:
            raise nvdec.NvdecFailed("the GPU's memory is nearly full")
        self.decoder, self.header = nvdec.Nvdec(gpu, *setup), setup.header
        self._transfer, self._turns = transfer, quarter_turns(setup.first)
        self._reorders = setup.latency != "ZERO"
        self._drained = True
        self._earliest: int | None = None  # Frames before this stamp refer to missing ones.

    def reuse_for(self, setup: _Setup) -> bool:
        if reusable := self.decoder.reuse_for(*setup):
            self._turns = quarter_turns(setup.first)
        return reusable

    def restart(self, key: Coded) -> list[Decoded]:
        """Decodes a key frame that does not follow the last packet."""
        self.drain()
        self._earliest = key.pts
        return self.decode(key)

    def decode(self, coded: Coded) -> list[Decoded]:
        self._drained = False
        return self._frames([coded])

    def drain(self) -> list[Decoded]:
        drained, self._drained = self._drained, True
        return [] if drained else self._frames([])

    def _frames(self, packets: list[Coded]) -> list[Decoded]:
        frames = []
        for pointer, size, layout, stamp in self.decoder.decode(packets):
            pts = packets[0].pts if packets and not self._reorders else stamp
            if self._earliest is None or pts >= self._earliest:
                self._earliest = None
                frames.append(Decoded(pts, self._turns, partial(self._copy, pointer, size, layout)))
        return frames

    def _copy(self, pointer: int, size: int, layout: Layout) -> Pictures:
        pictures = self._transfer.from_device(self.decoder.stream, pointer, size, layout)
        self.decoder.stream.synchronize_soon()
        return pictures
