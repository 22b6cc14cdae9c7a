"""Turns what users name (files, folders, globs) into sources."""

import glob
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from darknet2trt.errors import SourceError
from darknet2trt.files import StrPath
from darknet2trt.video.images import ImageFiles
from darknet2trt.video.source import Source

IMAGE_SUFFIXES = frozenset(
    [
        ".jpg",
        ".jpeg",
        ".jpe",
        ".jfif",
        ".png",
        ".bmp",
        ".webp",
        ".tif",
        ".tiff",
        ".ppm",
        ".pgm",
        ".pbm",
    ]
)
VIDEO_SUFFIXES = frozenset(
    [
        ".mp4",
        ".m4v",
        ".mov",
        ".mkv",
        ".webm",
        ".avi",
        ".ts",
        ".mts",
        ".m2ts",
        ".mpg",
        ".mpeg",
        ".wmv",
        ".flv",
        ".3gp",
        ".h264",
        ".h265",
        ".hevc",
        ".gif",
    ]
)

Sources = StrPath | int | Iterable[StrPath | int]


def find_sources(given: Sources) -> list[Source]:
    """One source for each video, and one for each stretch of images between them."""
    items = [given] if isinstance(given, str | os.PathLike | int) else list(given)
    sources: list[Source] = []
    for still, paths in itertools.groupby((p for x in items for p in _expand(x)), is_image):
        if still:
            sources.append(ImageFiles(list(paths)))
        else:
            from darknet2trt.video.files import VideoFile  # PyAV is slow to import.

            sources += map(VideoFile, paths)
    return sources


def is_image(path: StrPath) -> bool:
    return Path(path).suffix.lower() in IMAGE_SUFFIXES


def is_media(path: StrPath) -> bool:
    return is_image(path) or Path(path).suffix.lower() in VIDEO_SUFFIXES


def _expand(item: object) -> Iterator[str]:
    if not isinstance(item, str | os.PathLike):
        raise SourceError(f"A source must be a file, folder or glob, not {type(item).__name__}.")
    name = os.fspath(item)
    if os.path.isdir(name):
        found = _media(glob.glob(os.path.join(glob.escape(name), "*")))
        problem = "holds no images or videos. For subfolders, use a glob such as 'photos/**'"
    elif os.path.exists(name):
        found, problem = [name], ""
    else:
        found = _media(glob.glob(os.path.expanduser(name), recursive=True))
        problem = "matches no images or videos" if re.search(r"[*?[]", name) else "does not exist"
    if not found:
        raise SourceError(f"{name}: {problem}.")
    yield from found


def _media(paths: list[str]) -> list[str]:
    """The images and videos among `paths`, with 2.jpg before 10.jpg."""

    def natural(path: str) -> list[str | int]:
        return [int(x) if i % 2 else x for i, x in enumerate(re.split(r"([0-9]+)", path))]

    return sorted((p for p in paths if is_media(p) and os.path.isfile(p)), key=natural)
