"""The errors that a user can cause. Each message gives the place, the numbers and the fix."""

from collections.abc import Collection


class Error(Exception):
    """Base of every error that a user can cause."""


class ModelError(Error):
    """A cfg, weight, names or engine file is missing, damaged or unsupported."""

    def __init__(self, message: str, file: str | None = None, line: int | None = None) -> None:
        super().__init__(message, file, line)
        self.message = message
        self.file = file
        self.line = line

    def __str__(self) -> str:
        return located(self.message, self.file, self.line)


class SourceError(Error):
    """An image, video, stream or dataset cannot be read."""


class DeviceError(Error):
    """The GPU, its driver or TensorRT is missing or cannot do what was asked."""


class Cancelled(Error):
    """A conversion was stopped by its `progress` callback or its `timeout`."""


def located(message: str, file: str | None, line: int | None = None) -> str:
    """`message` behind its place, as compilers write it: `pets.cfg:12: ...`."""
    if file is None:
        return message
    return f"{file}: {message}" if line is None else f"{file}:{line}: {message}"


def check_choice(option: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise Error(f"{option} must be one of {', '.join(map(str, choices))}, not {value!r}.")
