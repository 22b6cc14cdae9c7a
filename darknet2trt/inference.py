"""`run`: a network on tensors, with no preprocessing and no NMS."""

import numpy as np

from darknet2trt.backends.cpu import CpuNetwork
from darknet2trt.graph import Array
from darknet2trt.graph.passes.basic import decode_heads
from darknet2trt.model import Model


def run(
    model: Model,
    x: Array,
    *,
    device: str = "auto",
    precision: str | None = None,
    decode: str = "plugin",
) -> dict[str, Array]:
    graph = model.lower()
    return CpuNetwork(graph if decode == "none" else decode_heads(graph))(np.asarray(x, np.float32))
