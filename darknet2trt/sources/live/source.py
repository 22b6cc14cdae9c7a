"""A webcam or a network stream as a source. It is reopened when it is lost."""

import itertools
import logging
import os
import ssl
import tempfile
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from datetime import datetime, timedelta, timezone

import av

from darknet2trt.errors import SourceError
from darknet2trt.sources.ffmpeg import pixel_aspect
from darknet2trt.sources.live import tls
from darknet2trt.sources.live.addresses import Address
from darknet2trt.sources.live.connection import Arrival, Connection, Video, download
from darknet2trt.sources.live.decoder import Decoded, LiveDecoder
from darknet2trt.sources.live.opening import Lost
from darknet2trt.sources.live.packets import brings_a_header
from darknet2trt.sources.live.shedding import Account
from darknet2trt.sources.source import Frame, Item, Reading, Source
from darknet2trt.sources.video import VideoFile

log = logging.getLogger(__name__)

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 4.0  # seconds between attempts to open
_LATE = 0.1  # seconds after which a frame with another behind it is decoded but not used
_LONGEST_WAIT = 0.25  # unless none was used for this long: decoding may never catch up
_STALE = 1.0  # seconds after which a frame is not even decoded
_LONGEST_STEP = 5.0  # A larger step in the stream's clock is a jump, not time passing.
_BARREN = 5.0  # seconds of packets that give no frame, after which the stream is opened again
_FILE_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi", ".jpg", ".jpeg", ".png")


class LiveSource(Source):
    """If the address turns out to be a file's, it stops being `live` and is read once, in full."""

    live = True

    def __init__(self, address: Address) -> None:
        self._address, self.label = address, address.label
        self._count = 0  # frames that have arrived, used or not
        self._skipped = 0  # of `dropped`, those that were never handed on
        self._account = Account(lambda: self.dropped - self._skipped)
        self._time = 0.0
        self._last_arrival: float | None = None
        # A file of unknown length shows itself by coming faster than it plays, and then again.
        self._opening, self._in_a_burst = b"", False

    def read(self, reading: Reading, rank: int) -> Generator[Item, None, None]:
        with closing(LiveDecoder(self.label, reading, self._account)) as decoder:
            is_file = yield from self._watch(reading, decoder)
        if is_file:
            yield from self._read_file(reading)

    def _watch(self, reading: Reading, decoder: LiveDecoder) -> Generator[Item, None, bool]:
        """The frames of one connection after another. Returns whether it found a file instead."""
        pause = FIRST_PAUSE
        while True:
            before = self._count
            try:
                with closing(Connection(self._address, reading.stop)) as connection:
                    video = connection.video()
                    self.rate = video.rate
                    if video.finite and self._count:  # Such as a picture that says "offline".
                        raise Lost("a file came in its place")
                    if video.finite and not video.playlist:
                        return True
                    if (yield from self._follow(connection, video, reading, decoder)):
                        return False
                lost = Lost("it ended")
            except Lost as error:
                lost = error
            finally:
                reading.shedder.leave(self._account)
            if reading.stop.is_set():
                return False
            self._report(lost)
            pause = FIRST_PAUSE if self._count > before else min(2 * pause, LONGEST_PAUSE)
            if reading.stop.wait(pause):
                return False

    def _follow(
        self, connection: Connection, video: Video, reading: Reading, decoder: LiveDecoder
    ) -> Generator[Item, None, bool]:
        """One connection's frames. Returns whether the source is finished."""
        arrivals = connection.packets(video)
        if (first := next(arrivals, None)) is None:
            return False
        if self._in_a_burst and bytes(first.packet) == self._opening:
            log.info("%s: sends the same video again, so it is taken to be a file.", self.label)
            return True
        self._opening, pts, played = bytes(first.packet), None, 0.0
        used, turns = time.monotonic(), None
        decoder.begin(video)
        arrivals = itertools.chain([first], arrivals)
        for frame, clock in self._decode(connection, arrivals, reading, decoder):
            step = 0.0
            if video.tick and pts is not None and frame.pts is not None:
                step = (frame.pts - pts) * video.tick
            self._advance(step, clock)
            played += step
            self._in_a_burst = self._address.kind == "http" and played > 3 * (clock - first.clock)
            pts, index, now = frame.pts, self._count, time.monotonic()
            late = _LATE if now - used < _LONGEST_WAIT else _STALE
            if now - clock > late and connection.behind:
                self._drop(1, reading.stride)
                continue
            self._count += 1
            if index % reading.stride == 0:
                if frame.turns != turns:
                    turns = frame.turns
                    self.pixel_aspect = pixel_aspect(video.pixel_aspect, turns)
                pictures = frame.pictures()
                used = time.monotonic()
                arrived = datetime.now(timezone.utc) - timedelta(seconds=used - clock)
                yield 0, Frame(self.label, index, self._time, *pictures, arrived)
        return video.finite and video.playlist

    def _decode(
        self,
        connection: Connection,
        arrivals: Iterator[Arrival],
        reading: Reading,
        decoder: LiveDecoder,
    ) -> Iterator[tuple[Decoded, float]]:
        """Frames, with when each arrived. Skips to a key frame if decoding falls behind, or if it
        is another camera's turn."""
        shedder, account, keyed = reading.shedder, self._account, False
        barren, worked = None, False  # since when no packet has given a frame; whether any has
        for packet, clock, skipped in arrivals:
            now, is_key = time.monotonic(), packet.is_keyframe
            if skipped:
                self._skip(skipped, reading, decoder)
            if now - clock > _STALE:
                shedder.leave(account)
                wanted = False
            elif is_key:
                wanted = shedder.admit(account)
            else:  # A stream may decode without any packet that is flagged as a key frame.
                wanted = not decoder.needs_key_frame and (account.decoding or not keyed)
            keyed = keyed or is_key
            if not (wanted or (is_key and brings_a_header(packet))):
                self._skip(1, reading, decoder)
                if not connection.behind:
                    connection.skip_to_key_frame()
                barren = None
                continue
            barren = barren or now
            for frame in decoder.decode(packet):
                barren, worked = None, True
                yield frame, clock
            if worked and barren and now - barren > _BARREN:  # Such as after a change of codec.
                raise Lost("its video can no longer be decoded")
            account.packets += 1
            account.waited += now - clock if clock > account.back_at else 0
            account.worked = time.thread_time()
            shedder.adjust(now)

    def _skip(self, packets: int, reading: Reading, decoder: LiveDecoder) -> None:
        decoder.needs_key_frame = True
        self._drop(packets, reading.stride)

    def _drop(self, frames: int, stride: int) -> None:
        """Counts frames that are not used, but for those that `stride` leaves out anyway."""
        wanted = len(range(-self._count % stride, frames, stride))
        self._count += frames
        self.dropped += wanted
        self._skipped += wanted

    def _advance(self, step: float, clock: float) -> None:
        """Moves time on by the stream's own clock where that makes sense, else by ours."""
        waited = 0.0 if self._last_arrival is None else clock - self._last_arrival
        if self.problem and self._last_arrival is None:
            log.info("%s: is up.", self.label)
        elif self.problem:
            self.gaps += 1
            log.warning("%s: is back after a gap of %.1f s.", self.label, waited)
        self._time += step if 0 < step <= _LONGEST_STEP else waited
        self._last_arrival, self.problem = clock, None

    def _report(self, lost: Lost) -> None:
        """Raises if trying again cannot help. A source that has worked is never given up."""
        advice, reported = self._advice(lost), self.problem
        self.problem = f"No video ({lost}). {advice or 'Trying again until it comes.'}"
        if advice and not self._count:
            raise SourceError(f"{self.label}: cannot open it ({lost}). {advice}") from None
        if self.problem != reported:  # As text, or a kept log record would keep the decoder too.
            log.warning("%s: no video (%s). Trying again until it comes.", self.label, str(lost))

    def _advice(self, lost: Lost) -> str | None:
        if self._address.is_webcam:
            return "Check that the camera is connected and free, and that you may use it."
        if issubclass(lost.kind, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
            return "Check the user name and password."  # Cameras lock out those who keep trying.
        if issubclass(lost.kind, ssl.SSLCertVerificationError):
            return tls.ADVICE
        if self._address.kind == "http":
            is_file = self._address.target.partition("?")[0].lower().endswith(_FILE_SUFFIXES)
            missing = is_file and issubclass(lost.kind, av.HTTPNotFoundError)
            if missing or issubclass(lost.kind, av.InvalidDataError):
                return "Give the URL of the video itself."
        return None

    def _read_file(self, reading: Reading) -> Iterator[Item]:
        """From a copy, as many servers cannot seek, and files often have their index last."""
        log.info("%s: is a file, so it is downloaded and read once.", self.label)
        self.live, self.problem = False, None
        with tempfile.TemporaryDirectory(prefix="darknet2trt-") as folder:
            path = os.path.join(folder, "video")
            download(self._address, path, reading.stop)
            if reading.stop.is_set():
                return
            with closing(VideoFile(path, self.label)) as file:
                for item in file.read(reading, 0):
                    self.rate, self.frames = file.rate, file.frames
                    self.pixel_aspect = file.pixel_aspect
                    yield item
