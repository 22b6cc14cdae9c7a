"""`.weights`: a short header, then every layer's float32 arrays with nothing between them."""

import math
import struct
from dataclasses import replace

import numpy as np

from darknet2trt.formats.modelfile import ModelFile
from darknet2trt.layers import Connected, Convolutional
from darknet2trt.model import Model

_VERSION = struct.Struct("<3i")


def read_weights(model: Model, file: ModelFile) -> Model:
    """`model` with the weights in `file`, which must hold exactly as many as it needs."""
    start = file.read(_VERSION.size)
    if len(start) < _VERSION.size:
        raise file.error(f"has only {len(start)} bytes, too few for a Darknet weight file.")
    major, minor, _ = _VERSION.unpack(start)
    header = 20 if major * 10 + minor >= 2 and major < 1000 and minor < 1000 else 16
    expected = header + 4 * model.weight_count
    if file.size != expected:
        raise file.error(
            f"has {file.size:,} bytes, but {model.name} needs {expected:,}. "
            "Use the cfg that these weights were trained with."
        )

    values, position = np.frombuffer(file.read(), "<f4", offset=header), 0
    weights = []
    for layer, shapes in zip(model.layers, model.parameters, strict=True):
        arrays = {}
        for name, shape in shapes.items():
            flat = values[position : position + math.prod(shape)]
            position += flat.size
            flipped = isinstance(layer, Convolutional) and layer.flipped and name == "kernel"
            old_matrix = (
                isinstance(layer, Connected) and max(major, minor) > 1000 and name == "matrix"
            )
            if flipped or old_matrix:
                flat = flat.reshape(-1, shape[0]).T
            arrays[name] = flat.reshape(shape)
        weights.append(arrays)
    return replace(model, weights=tuple(weights))
