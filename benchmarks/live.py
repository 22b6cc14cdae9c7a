"""Many live streams at once: do delay and memory stay steady?

    python -m benchmarks.live [--model yolov4-tiny.cfg] [--footage street.mp4]

A child process plays cameras on loopback. Each sends 720p H.264 in real time as FLV over HTTP,
where a frame can be decoded as soon as it has arrived (MPEG-TS holds each back until the next).
Delay runs from the moment a frame is sent to the moment `Detector.stream` yields its result.
The baseline is one stream alone, in the same run.
"""

import argparse
import io
import itertools
import logging
import multiprocessing
import os
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from types import SimpleNamespace
from typing import Any

import av
import numpy as np

import darknet2trt as d2t
from darknet2trt.cuda import driver
from darknet2trt.demo import CFG, scenes

WIDTH, HEIGHT, FPS = 1280, 720, 30
LOOP = 2 * FPS  # frames that are encoded, and sent over and over
REMEMBERED = 4096  # send times kept for each stream
WARM_UP_SECONDS = 3


def encode(footage: Path | None) -> bytes:
    """One group of pictures at 3 Mbit/s, without B-frames, as a camera makes it."""
    if footage:
        with av.open(footage) as container:
            frames = list(itertools.islice(container.decode(video=0), LOOP))
    else:
        frames = [av.VideoFrame.from_ndarray(image, "bgr24") for image, _ in scenes.clip(LOOP)]
    data = io.BytesIO()
    with av.open(data, "w", "mp4") as container:
        options = {"preset": "veryfast", "tune": "zerolatency", "g": str(LOOP), "b": "3M"}
        stream = container.add_stream("libx264", FPS, options, width=WIDTH, height=HEIGHT)
        for number, frame in enumerate(frames):
            frame = frame.reformat(WIDTH, HEIGHT, "yuv420p")
            frame.pts, frame.time_base, frame.pict_type = number, Fraction(1, FPS), 0
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return data.getvalue()


def serve(clip: bytes, sent: Any, ports: Any) -> None:
    """Serves /0, /1, ..., and notes in `sent` when each frame leaves."""

    class Camera(BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def log_message(self, *arguments: Any) -> None:
            pass

        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            with suppress(OSError, av.FFmpegError):
                self.play(int(self.path[1:]))

        def play(self, camera: int) -> None:
            pending: list[bytes] = []
            options = {"flush_packets": "1", "flvflags": "no_duration_filesize"}
            with (
                av.open(io.BytesIO(clip)) as source,
                av.open(SimpleNamespace(write=pending.append), "w", "flv", options) as container,
            ):
                stream = container.add_stream_from_template(source.streams.video[0])
                loop = [(bytes(x), x.is_keyframe) for x in source.demux() if x.size]
                # Cameras are not in step with each other.
                start = time.monotonic() + (camera * 0.618 % 1) / FPS
                for number, (data, is_keyframe) in enumerate(itertools.cycle(loop)):
                    packet = av.Packet(data)
                    packet.stream, packet.is_keyframe = stream, is_keyframe
                    packet.pts, packet.dts, packet.time_base = number, number, Fraction(1, FPS)
                    container.mux(packet)
                    time.sleep(max(0, start + number / FPS - time.monotonic()))
                    sent[camera * REMEMBERED + number % REMEMBERED] = time.monotonic()
                    self.wfile.write(b"".join(pending))
                    pending.clear()

    ThreadingTCPServer.daemon_threads, ThreadingTCPServer.request_queue_size = True, 256
    server = ThreadingTCPServer(("127.0.0.1", 0), Camera)
    ports.put(server.server_address[1])
    server.serve_forever()


def windows(
    detector: d2t.Detector, port: int, cameras: range, sent: Any, length: float
) -> Iterator[tuple[list[float], int]]:
    """For each `length` seconds after the warm-up: every result's delay, and the frames dropped."""
    detector.warm_up(len(cameras))
    urls = [f"{camera}=http://127.0.0.1:{port}/{camera}" for camera in cameras]
    delays: list[float] = []
    dropped: dict[str, int] = {}
    due, counted = None, None
    with closing(detector.stream(urls)) as results:
        for result in results:
            now = time.monotonic()
            delays.append(now - sent[int(result.source) * REMEMBERED + result.frame % REMEMBERED])
            dropped[result.source] = result.dropped
            due = due or now + WARM_UP_SECONDS
            if now >= due:
                if counted is not None:
                    yield delays, sum(dropped.values()) - counted
                due, counted, delays = due + length, sum(dropped.values()), []


def report(label: str, delays: list[float], dropped: int, detector: d2t.Detector) -> None:
    median, worst = 1000 * np.percentile(delays, [50, 99])
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    host, gpu = pages * os.sysconf("SC_PAGE_SIZE") >> 20, "-"
    if detector.device != "cpu":
        with driver.primary(int(detector.device.removeprefix("cuda:"))):
            _, free, total = driver.api().cuMemGetInfo()  # `call` would give only the first.
        gpu = str((total - free) >> 20)
    print(
        f"{label:<24}{len(delays):>8}{dropped:>9}{median:>11.1f}{worst:>9.1f}{host:>10}{gpu:>9}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default=CFG, help="default: the demo's")
    parser.add_argument("--footage", type=Path, help="default: the demo's clip")
    parser.add_argument("--streams", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--window", type=float, default=15, help="seconds for each line")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    logging.basicConfig(format="%(levelname)s: %(message)s")  # A gap would spoil the figures.
    os.environ["no_proxy"] = "127.0.0.1"

    processes = multiprocessing.get_context("spawn")
    sent, ports = processes.RawArray("d", (options.streams + 1) * REMEMBERED), processes.Queue()
    server = processes.Process(
        target=serve, args=(encode(options.footage), sent, ports), daemon=True
    )
    server.start()
    port, window = ports.get(timeout=60), min(options.window, options.seconds)
    runs = [
        (range(options.streams, options.streams + 1), min(window, 5), 1),
        (range(options.streams), window, round(options.seconds / window)),
    ]
    with d2t.Detector(options.model, device=options.device) as detector:
        print(f"{detector}, {WIDTH}x{HEIGHT} at {FPS} frames/s, {os.cpu_count()} CPU cores")
        print(f"{'streams, seconds':<24}  frames  dropped  median ms   99% ms  host MiB  GPU MiB")
        for cameras, length, count in runs:
            with closing(windows(detector, port, cameras, sent, length)) as measured:
                for number, figures in enumerate(itertools.islice(measured, count)):
                    label = f"{len(cameras)}, {number * length:g} to {(number + 1) * length:g}"
                    report(label, *figures, detector)
    server.terminate()


if __name__ == "__main__":
    main()
