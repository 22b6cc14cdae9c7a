"""Darknet/YOLO models as TensorRT engines, with detection on images and video."""

import importlib
import logging
from typing import TYPE_CHECKING, Any

from darknet2trt.errors import Cancelled, DeviceError, Error, ModelError, SourceError
from darknet2trt.limits import Limits
from darknet2trt.version import __version__

if TYPE_CHECKING:
    from darknet2trt.conversion import Conversion, convert
    from darknet2trt.detector import Detector
    from darknet2trt.embedder import Embedder
    from darknet2trt.inference import run
    from darknet2trt.loading import load
    from darknet2trt.model import Model
    from darknet2trt.networks import add_to_network, register_plugins
    from darknet2trt.proposals import Proposals
    from darknet2trt.results import Detections, Result
    from darknet2trt.tracking import Tracker

# Imported on first use, so that `import darknet2trt` loads no NumPy, OpenCV or CUDA.
_MODULES = {
    "Conversion": "conversion",
    "Detections": "results",
    "Detector": "detector",
    "Embedder": "embedder",
    "Model": "model",
    "Proposals": "proposals",
    "Result": "results",
    "Tracker": "tracking",
    "add_to_network": "networks",
    "convert": "conversion",
    "load": "loading",
    "register_plugins": "networks",
    "run": "inference",
}

__all__ = [
    "Cancelled",
    "Conversion",
    "Detections",
    "Detector",
    "DeviceError",
    "Embedder",
    "Error",
    "Limits",
    "Model",
    "ModelError",
    "Proposals",
    "Result",
    "SourceError",
    "Tracker",
    "__version__",
    "add_to_network",
    "convert",
    "load",
    "register_plugins",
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
