"""Darknet/YOLO models as TensorRT engines, with detection on images and video."""

import importlib
import logging
from typing import TYPE_CHECKING, Any

from darknet2trt.errors import Cancelled, DeviceError, Error, ModelError, SourceError
from darknet2trt.limits import Limits
from darknet2trt.version import __version__

if TYPE_CHECKING:
    from darknet2trt.inference import run
    from darknet2trt.loading import load
    from darknet2trt.model import Model
    from darknet2trt.tracking import Tracker

# Imported on first use, so that `import darknet2trt` loads no NumPy, OpenCV or CUDA.
_MODULES = {
    "Model": "model",
    "Tracker": "tracking",
    "load": "loading",
    "run": "inference",
}

__all__ = [
    "Cancelled",
    "DeviceError",
    "Error",
    "Limits",
    "Model",
    "ModelError",
    "SourceError",
    "Tracker",
    "__version__",
    "load",
    "run",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
