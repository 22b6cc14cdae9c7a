"""Rows of results, and the footage that they are measured on."""

import functools
import itertools
from typing import NamedTuple

import av

CLIP_FRAMES, RATE = 300, 30


class Row(NamedTuple):
    work: str
    unit: str
    ours: float
    baseline: float | None = None
    baseline_name: str = ""

    def __str__(self):
        def figure(value):
            return f"{value:,.0f} {self.unit}" if value >= 100 else f"{value:.3g} {self.unit}"

        baseline = f"{figure(self.baseline)}, {self.baseline_name}" if self.baseline else ""
        return f"| {self.work} | {baseline} | {figure(self.ours)} |"


@functools.cache
def footage(source, folder, frames=CLIP_FRAMES):
    """`source` as 1080p H.264 with x264's defaults, repeated to so many frames."""
    path = folder / f"1080p-{frames}.mp4"
    with av.open(str(path), "w") as out:
        if frames == CLIP_FRAMES:
            _encode(source, out)
        else:
            _repeat(footage(source, folder), out, frames // CLIP_FRAMES)
    return path


def _encode(source, out):
    stream = out.add_stream("libx264", RATE)
    encoder = stream.codec_context
    encoder.width, encoder.height, encoder.thread_type = 1920, 1080, "AUTO"
    with av.open(str(source)) as original:
        clip = list(itertools.islice(original.decode(video=0), CLIP_FRAMES))
    for number, small in zip(range(CLIP_FRAMES), itertools.cycle(clip)):
        frame = av.VideoFrame.from_ndarray(
            small.reformat(1920, 1080, "yuv420p").to_ndarray(), "yuv420p"
        )
        frame.pts = number
        out.mux(stream.encode(frame))
    out.mux(stream.encode(None))


def _repeat(clip, out, times):
    stream = None
    for turn in range(times):
        with av.open(str(clip)) as original:
            video = original.streams.video[0]
            stream = stream or out.add_stream_from_template(video)
            for packet in original.demux(video):
                if packet.size:
                    packet.pts += turn * video.duration
                    packet.dts += turn * video.duration
                    packet.stream = stream
                    out.mux(packet)
