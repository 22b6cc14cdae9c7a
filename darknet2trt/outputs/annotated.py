"""`--save`: annotated images and video."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

import cv2

from darknet2trt.errors import Error
from darknet2trt.files import check_writable, replacing
from darknet2trt.outputs.draw import annotate
from darknet2trt.outputs.h264 import CONTAINERS, VideoWriter
from darknet2trt.outputs.naming import Namer, check_not_input
from darknet2trt.outputs.sink import Beside, Sink
from darknet2trt.results import Result
from darknet2trt.video.discover import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from darknet2trt.video.images import ImageFiles
from darknet2trt.video.source import Source

_MAX_THREADS = 8
Targets = Mapping[str | Source, Path]
"""Where each image, by its path, and each video goes."""


def open_annotated(path: Path, sources: Sequence[Source], stride: int) -> Sink:
    targets = _targets(path, sources)
    check_not_input(targets.values(), sources)
    check_writable(next(iter(targets.values())))
    return Beside([_Annotated(targets, stride) for _ in range(min(len(targets), _MAX_THREADS))])


def _targets(path: Path, sources: Sequence[Source]) -> Targets:
    namer, targets = Namer(path), dict[str | Source, Path]()
    for source in sources:
        if isinstance(source, ImageFiles):
            targets |= {file: namer.file(file) for file in source.paths if file not in targets}
        else:
            targets[source] = (namer.stream if source.live else namer.file)(source.label, ".mp4")
    suffix = path.suffix.lower()
    if path.is_dir() or suffix not in IMAGE_SUFFIXES | VIDEO_SUFFIXES:
        return targets
    if len(targets) > 1:
        raise Error(f"With several sources --save must be a folder, not {path}.")
    (key,) = targets
    allowed = IMAGE_SUFFIXES if isinstance(key, str) else CONTAINERS
    if suffix not in allowed:
        kind = "an image" if isinstance(key, str) else "video"
        raise Error(f"Cannot save {kind} as {path}. End the name in {', '.join(sorted(allowed))}.")
    return {key: path}


class _Annotated(Sink):
    def __init__(self, targets: Targets, stride: int) -> None:
        self._targets, self._stride = targets, stride
        self._videos: dict[Source, VideoWriter] = {}

    def add(self, source: Source, result: Result) -> None:
        assert result.image is not None
        image = annotate(result.image, result)
        if source.still:
            path = self._targets[result.source]
            try:
                _, data = cv2.imencode(
                    ".jpg" if path.suffix.lower() == ".jfif" else path.suffix, image
                )
            except cv2.error as error:
                raise Error(
                    f"Cannot write a colour picture as {path}. Use .jpg or .png."
                ) from error
            with replacing(path) as scratch:
                scratch.write_bytes(data.tobytes())
            return
        if source not in self._videos:
            rate = (source.rate or Fraction(25)) / self._stride
            self._videos[source] = VideoWriter(
                self._targets[source], rate, result.height, result.width
            )
        self._videos[source].write(image, result.time)

    def end(self, source: Source) -> None:
        if source in self._videos:
            self._videos.pop(source).close()

    def close(self) -> None:
        with ExitStack() as stack:  # One failure must not cost the other videos.
            for source in list(self._videos):
                stack.callback(self.end, source)
