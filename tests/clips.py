"""Small videos for tests, in the encodings that decoders differ on."""

from fractions import Fraction

import av
import cv2

from darknet2trt.demo import scenes


def write_clip(
    path,
    frames=12,
    codec="libx264",
    pixels="yuv420p",
    size=(256, 144),
    options=None,
    times=None,
    rotation=0,
    **colour,
):
    """`times` gives each frame's time in milliseconds; `colour` sets the codec's tags."""
    pictures = [cv2.resize(frame, size) for frame, _ in scenes.clip(min(frames, 30))]
    with av.open(str(path), "w") as container:
        quiet = {"x265-params": "log-level=none"} if codec == "libx265" else {}
        stream = container.add_stream(codec, 25, quiet | (options or {}))
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = *size, pixels
        encoder.time_base = Fraction(1, 1000)
        for name, value in colour.items():
            setattr(encoder, name, value)
        if rotation:
            stream.set_display_rotation(rotation)
        for number in range(frames):
            frame = av.VideoFrame.from_ndarray(pictures[number % len(pictures)], "bgr24")
            frame.pts, frame.time_base = times(number) if times else 40 * number, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path
