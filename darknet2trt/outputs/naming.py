"""Names for the files that go into an output folder."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from darknet2trt.errors import Error
from darknet2trt.files import StrPath
from darknet2trt.video.images import ImageFiles
from darknet2trt.video.source import Source


def input_files(sources: Sequence[Source]) -> list[str]:
    files: list[str] = []
    for source in sources:
        files += (
            source.paths
            if isinstance(source, ImageFiles)
            else []
            if source.live
            else [source.label]
        )
    return files


class Namer:
    """Gives each input a path of its own in `folder`: its file name, numbered if that is taken.

    It is called for every input up front, so that names do not depend on which finishes first.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._taken: set[str] = set()
        self._tried: dict[str, int] = {}

    def file(self, path: str, suffix: str | None = None) -> Path:
        stem, own = os.path.splitext(os.path.basename(path))
        return self._free(stem, suffix or own)

    def stream(self, label: str, suffix: str) -> Path:
        return self._free(re.sub(r"[^\w.-]+", "_", label).strip("._")[:100] or "stream", suffix)

    def _free(self, stem: str, suffix: str) -> Path:
        name = wanted = stem + suffix
        while name.casefold() in self._taken:
            self._tried[wanted] = self._tried.get(wanted, 1) + 1
            name = f"{stem}-{self._tried[wanted]}{suffix}"
        self._taken.add(name.casefold())
        return self._folder / name


def check_not_input(outputs: Iterable[StrPath | None], sources: Sequence[Source]) -> None:
    """Refuses to write over a source."""
    existing = [path for path in outputs if path and os.path.isfile(path)]
    inputs = set(map(os.path.realpath, input_files(sources))) if existing else ()
    for path in existing:
        if os.path.realpath(path) in inputs:
            raise Error(f"{path} is a source, so it cannot be an output. Choose another place.")
