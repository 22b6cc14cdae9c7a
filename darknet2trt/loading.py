"""`load`: finds a model's files, tells their format, and hands them to its reader."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Literal

from darknet2trt import zoo
from darknet2trt.errors import Error
from darknet2trt.formats.cfg import read_sections
from darknet2trt.formats.darknet.network import read_network
from darknet2trt.formats.darknet.weights import read_weights
from darknet2trt.formats.modelfile import FileLike, ModelFile
from darknet2trt.formats.names import read_names
from darknet2trt.limits import Limits
from darknet2trt.model import Model

log = logging.getLogger(__name__)


def load(
    model: FileLike,
    weights: FileLike | Literal[False] | None = None,
    *,
    names: FileLike | None = None,
    width: int | None = None,
    height: int | None = None,
    limits: Limits | None = None,
) -> Model:
    """Reads a model.

    Args:
        model: A cfg, or a well-known name such as `"yolov4-tiny"`.
        weights: The default is the file beside the cfg with the same stem. `False` reads the
            architecture alone.
        names: A `.names` or `.data` file. The default is the file beside the cfg.
        width, height: Replace the cfg's input size.
        limits: Tighter size limits than the defaults.

    Each file may be a path, bytes or an open file. A model given as bytes or an open file makes
    this open no other file and download nothing.
    """
    limits = limits or Limits()
    for option, value in (("width", width), ("height", height)):
        if value is not None and value < 1:
            raise Error(f"{option} must be at least 1, not {value}.")
    known = None
    if isinstance(model, str) and not Path(model).is_file() and (path := zoo.find_cfg(model)):
        known, model = path.stem, path
    cfg = ModelFile(model, "cfg", limits.text_bytes)
    result = read_network(read_sections(cfg, limits), width, height, limits)
    files = {"model": cfg}

    if weights is None:
        weights = zoo.fetch_weights(known, result) if known else _beside(cfg, ".weights")
        if weights is None:
            raise cfg.error("has no weights beside it. Give them with --weights.")
    if weights is not False:
        files["weights"] = ModelFile(weights, "weights", limits.weight_bytes)
        result = read_weights(result, files["weights"])

    if names is None:
        names = zoo.names_file() if known else _beside(cfg, ".names")
    if names is not None:
        files["names"] = ModelFile(names, "names", limits.text_bytes)
        result = replace(result, names=read_names(files["names"]))

    for warning in result.warnings:
        log.warning("%s", warning)
    return replace(
        result,
        files={role: file.path.resolve() for role, file in files.items() if file.path},
        options={"width": result.input_shape[2], "height": result.input_shape[1]},
    )


def _beside(cfg: ModelFile, suffix: str) -> Path | None:
    if cfg.path is None or not cfg.path.with_suffix(suffix).is_file():
        return None
    return cfg.path.with_suffix(suffix)
