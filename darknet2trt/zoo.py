"""Well-known models, by name."""

from pathlib import Path

from darknet2trt.files import shipped
from darknet2trt.model import Model


def find_cfg(name: str) -> Path | None:
    """Our cfg for a well-known name."""
    return next((path for path in shipped("cfg").glob("*.cfg") if path.stem == name.lower()), None)


def names_file() -> Path:
    return shipped("cfg") / "coco.names"


def fetch_weights(name: str, model: Model) -> Path:
    """The cached weights of a well-known model, downloaded first if need be."""
    raise NotImplementedError
