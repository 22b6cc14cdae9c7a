"""Puts convolutions in INT8, as explicit Q/DQ: the one form that every TensorRT takes."""

import functools
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from darknet2trt.graph import ops
from darknet2trt.graph.graph import Graph
from darknet2trt.graph.ops import Array, Value

LEVELS = 127
_HALF = np.finfo(np.float16)


class Site(NamedTuple):
    """An input that may be rounded to INT8: a convolution's, or the skip of a residual sum."""

    reader: Value
    position: int
    conv: Value
    """The convolution whose INT8 kernel reads it."""

    @property
    def tensor(self) -> Value:
        return self.reader.inputs[self.position]


def find_sites(graph: Graph) -> dict[str, Site]:
    """Of a graph with batch norm folded and activations whole. Calibrations store the names."""
    sites: dict[str, Site] = {}
    seen: Counter[str] = Counter()
    for value in graph.values:
        site = Site(value, 0, value) if isinstance(value.op, ops.Conv) else _skip(graph, value)
        if site:
            seen[value.layer] += 1
            sites[value.layer + (f"#{seen[value.layer]}" if seen[value.layer] > 1 else "")] = site
    return sites


def _skip(graph: Graph, value: Value) -> Site | None:
    """With only the skip rounded, TensorRT adds it inside the other branch's convolution."""
    if not (isinstance(value.op, ops.Binary) and value.op.kind == "add"):
        return None
    if any(isinstance(x.op, ops.Constant) or x.shape != value.shape for x in value.inputs):
        return None
    for position, branch in enumerate(value.inputs):
        conv = branch.inputs[0] if isinstance(branch.op, ops.Activation) else branch
        if isinstance(conv.op, ops.Conv) and graph.only_user(branch) and graph.only_user(conv):
            return Site(value, 1 - position, conv)
    return None


def quantise(graph: Graph, steps: Mapping[str, float]) -> Graph:
    """Conv(x)  becomes  Conv(ThroughInt8(x)) with a rounded kernel, at each site in `steps`.

    Layers that must stay in FP32 are left alone.
    """
    chosen = {
        site.reader: (site.position, float(as_half(steps[name])))
        for name, site in find_sites(graph).items()
        if name in steps and not {site.reader.layer, site.conv.layer} & graph.fp32_layers
    }

    @functools.cache
    def rounded(x: Value, step: float) -> Value:
        return ops.ThroughInt8(step)(x)

    def rule(value: Value, inputs: tuple[Value, ...]) -> Value | None:
        if value not in chosen:
            return None
        op, (position, step) = value.op, chosen[value]
        if isinstance(op, ops.Conv):
            op = replace(op, kernel_steps=as_half(np.abs(op.kernel).max(axis=(1, 2, 3)) / LEVELS))
        return op(*(rounded(x, step) if i == position else x for i, x in enumerate(inputs)))

    return graph.rewrite(rule)


def as_half(steps: Array | float) -> Array:
    """Positive steps that FP16 holds exactly, so that they are the same in either precision."""
    # Below FP16's normal range the spacing is coarse, and rounding down would clip.
    tiny = float(_HALF.smallest_subnormal)
    whole = np.ceil(np.asarray(steps, np.float64) / tiny).clip(1, float(_HALF.max) / tiny)
    return (whole * tiny).astype(np.float16).astype(np.float32)
