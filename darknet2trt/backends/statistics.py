"""Statistics of a graph's inner tensors, from a run in FP32 on the CPU."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from darknet2trt.backends.cpu import CpuNetwork
from darknet2trt.graph import Array, Graph, Value, ops
from darknet2trt.graph.graph import claim


def observe(
    graph: Graph,
    values: Sequence[Value],
    inputs: Iterable[Array],
    summary: Callable[[Value], Value] = lambda value: value,
) -> Iterator[dict[Value, Array]]:
    """For each input (C, H, W), the tensors of `values`, or the ops that `summary` adds to each.

    One input is run at a time, so memory does not grow with their number.
    """
    outputs = {f"observed{i}": claim(summary(x), x.layer) for i, x in enumerate(values)}
    network = CpuNetwork(replace(graph, outputs=outputs, heads=()))
    for x in inputs:
        tensors = network(x[None]).values()
        yield {value: tensor[0] for value, tensor in zip(values, tensors, strict=True)}


def channel_peaks(
    graph: Graph, values: Sequence[Value], inputs: Iterable[Array]
) -> dict[Value, Array]:
    """The largest magnitude in each channel of each (channels, height, width) value."""
    runs = observe(graph, values, inputs, lambda x: ops.Reduce("max", (1, 2))(ops.Unary("abs")(x)))
    found = dict.fromkeys(values, np.zeros(1, np.float32))
    for run in runs:
        found = {value: np.maximum(found[value], run[value].ravel()) for value in values}
    return found


def peaks(graph: Graph, values: Sequence[Value], inputs: Iterable[Array]) -> dict[Value, float]:
    """The largest magnitude that each value reaches."""

    def peak(x: Value) -> Value:
        return ops.Reduce("max", tuple(range(len(x.shape))))(ops.Unary("abs")(x))

    runs = list(observe(graph, values, inputs, peak))
    return {value: float(np.max([run[value] for run in runs])) for value in values}
