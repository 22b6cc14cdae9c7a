"""Finds the layers that FP16 cannot hold."""

from collections.abc import Iterable

import numpy as np

from darknet2trt.backends.statistics import peaks
from darknet2trt.graph import Array, Graph, activations, ops

HALF_MAX = 65504.0
_HEADROOM = 4  # for pictures that drive a layer harder than those we tried


def overflowing_layers(graph: Graph, inputs: Iterable[Array]) -> list[str]:
    """The layers of a graph, batch norm folded, whose weights or tensors come near `HALF_MAX`."""
    layers: set[str] = set()
    computed = [value for value in graph.values if value.inputs]
    if not computed:
        return []
    for value, peak in peaks(graph, computed, inputs).items():
        if not peak < HALF_MAX / _HEADROOM:
            layers.update(x.layer for x in (value, *graph.users[value]))
    for value in graph.values:
        arrays = (x for x in vars(value.op).values() if isinstance(x, np.ndarray))
        # A sum of exponentials overflows long before its result shows it.
        sums = isinstance(value.op, ops.Activation) and value.op.name in activations.ACROSS_CHANNELS
        if sums or any(np.abs(array).max() > HALF_MAX for array in arrays):
            layers.add(value.layer)
    in_order = dict.fromkeys(value.layer for value in graph.values)
    return [layer for layer in in_order if layer in layers - graph.fp32_layers]
