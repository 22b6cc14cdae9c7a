"""Cuts a video's packets into runs that separate decoders can take at the same time."""

import re
import threading
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

MIN_PACKETS = 96
"""A run is at least this long, as each ends by draining its decoder."""
MAX_HELD_BYTES = 24 << 20
"""Past this, a run is read as it is decoded, and the other decoders wait for its end."""

_NAL_START = re.compile(b"\x00\x00\x01(.)", re.DOTALL)


def starts_afresh(codec: str, packet: Any) -> bool:
    """Whether nothing from here on needs an earlier packet, or is shown before one.

    A key frame is not enough: in an open GOP, the B-frames after it refer back. H.264 and HEVC
    packets are in Annex B form, and must carry their own parameter sets.
    """
    if not packet.is_keyframe:
        return False
    if codec not in ("h264", "hevc"):
        return codec in ("vp8", "vp9")
    headers = {match[0] for match in _NAL_START.findall(bytes(packet))}
    if codec == "h264":
        return {7, 8, 5} <= {header & 0x1F for header in headers}  # SPS, PPS, IDR
    kinds = {header >> 1 & 0x3F for header in headers}
    return {32, 33, 34} <= kinds and bool({19, 20} & kinds)  # VPS, SPS, PPS, IDR


@dataclass
class Run:
    number: int
    first_frame: int
    packets: Iterable[Any]
    """A list, unless the run is too long to hold."""


class Cutter:
    """Deals runs to threads. The cuts depend on the file alone, not on the number of threads."""

    def __init__(self, codec: str, packets: Iterator[Any]) -> None:
        self._codec, self._packets = codec, packets
        self._lock = threading.Lock()
        self._ahead = next(packets, None)
        self._runs = 0
        self.frames_dealt = 0

    def runs(self) -> Generator[Run, None, None]:
        """This thread's share. Each run must be read to its end before the next is asked for."""
        while True:
            with self._lock:
                if self._ahead is None:
                    return
                run, packets, held = Run(self._runs, self.frames_dealt, []), self._until_cut(), []
                self._runs += 1
                size = 0
                while size <= MAX_HELD_BYTES and (packet := next(packets, None)) is not None:
                    held.append(packet)
                    size += packet.size + 1024  # An object costs memory however small its data.
                if size > MAX_HELD_BYTES:
                    run.packets = _drained(held, packets)
                    yield run
                    continue
            run.packets = held
            yield run

    def _until_cut(self) -> Iterator[Any]:
        count = 0
        while (packet := self._ahead) is not None:
            if count >= MIN_PACKETS and starts_afresh(self._codec, packet):
                return
            count += 1
            self.frames_dealt += not packet.is_discard
            self._ahead = next(self._packets, None)
            yield packet


def _drained(held: list[Any], rest: Iterator[Any]) -> Iterator[Any]:
    held.reverse()
    while held:
        yield held.pop()
    yield from rest
