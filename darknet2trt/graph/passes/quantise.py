"""Puts convolutions in INT8, as explicit Q/DQ: the one form that every TensorRT takes."""

import functools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from darknet2trt.graph import ops
from darknet2trt.graph.graph import Graph, claim
from darknet2trt.graph.ops import Array, Value

LEVELS = 127
PICTURE_CHANNELS = 4
"""The most that TensorRT's INT8 kernels for a first convolution take."""
_BRANCH = "#branch"  # ends the name of such a site
_HALF = np.finfo(np.float16)
_SCALE_FREE = ("relu", "leaky", "relie", "ramp")  # f(a * x) = a * f(x) for a > 0


@dataclass(frozen=True, kw_only=True)
class Rounding:
    """How one site is rounded. Calibration files store these fields by name."""

    step: float
    """The value of one INT8 unit."""
    gains: tuple[float, ...] = ()
    """Of a depthwise convolution: what each channel is first multiplied by, to fill the range."""
    means: tuple[float, ...] = ()
    """Of a convolution: each input channel's mean, after the gains."""


class Site(NamedTuple):
    """An input that may be rounded to INT8: a convolution's, or a residual sum's."""

    reader: Value
    position: int
    conv: Value
    """The convolution whose INT8 kernel reads it, or that ends the sum's branch."""

    @property
    def tensor(self) -> Value:
        return self.reader.inputs[self.position]

    @property
    def depthwise(self) -> bool:
        return isinstance(self.reader.op, ops.Conv) and self.reader.op.kernel.shape[1] == 1

    def needs_fp32(self, graph: Graph) -> bool:
        return bool({self.reader.layer, self.conv.layer} & graph.fp32_layers)


def find_sites(graph: Graph) -> dict[str, Site]:
    """Of a graph with batch norm folded and activations whole. Calibrations store the names."""
    sites: dict[str, Site] = {}
    seen: Counter[str] = Counter()
    for value in graph.values:
        site = Site(value, 0, value) if isinstance(value.op, ops.Conv) else _skip(graph, value)
        if site:
            seen[value.layer] += 1
            name = value.layer + (f"#{seen[value.layer]}" if seen[value.layer] > 1 else "")
            sites[name] = site
            if branch := _activated_branch(site):
                sites[name + _BRANCH] = branch
    return sites


def _activated_branch(skip: Site) -> Site | None:
    """TensorRT 8.6 adds nothing inside a convolution after its activation, which is Darknet's
    order. Unless that branch is rounded too, the sum reads floating point on both sides."""
    if skip.reader is skip.conv:
        return None
    branch = skip._replace(position=1 - skip.position)
    return None if branch.tensor is skip.conv else branch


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


def quantise(graph: Graph, roundings: Mapping[str, Rounding]) -> Graph:
    """Conv(x)  becomes  Conv(ThroughInt8(x)) with a rounded kernel, at each of the named sites.

    Layers that must stay in FP32 are left alone.
    """
    graph = _equalise(graph, roundings)
    chosen = _chosen(graph, roundings)

    @functools.cache
    def through_int8(x: Value, step: float) -> Value:
        return ops.ThroughInt8(float(_as_half(step)))(x)

    def rule(value: Value, inputs: tuple[Value, ...]) -> Value | None:
        if value not in chosen:
            return None
        op, own = value.op, chosen[value]
        operands = [through_int8(x, own[i].step) if i in own else x for i, x in enumerate(inputs)]
        return (_round_kernel(op, own[0]) if isinstance(op, ops.Conv) else op)(*operands)

    return graph.rewrite(rule)


def without_branches(roundings: Mapping[str, Rounding]) -> dict[str, Rounding]:
    """For TensorRT 10 and later, which is meant to add the skip inside the convolution."""
    return {name: x for name, x in roundings.items() if not name.endswith(_BRANCH)}


def round_branches(graph: Graph, roundings: Mapping[str, Rounding]) -> Graph:
    """Rounds the sites that `without_branches` leaves out."""
    return quantise(graph, {name: x for name, x in roundings.items() if name.endswith(_BRANCH)})


def copies(op: ops.Op) -> bool:
    """Whether it only moves or picks values, so that rounding before it is rounding after it."""
    pools = isinstance(op, ops.Pool) and op.kind == "max"
    return pools or isinstance(op, ops.Concat | ops.Slice | ops.ResizeNearest)


def round_before_copies(graph: Graph) -> Graph:
    """Concat(a, b) -> ThroughInt8  becomes  Concat(ThroughInt8(a), ThroughInt8(b)) -> ThroughInt8,
    and so for every op that `copies`, as far back as all readers round by one step.

    No value changes. But each convolution now writes INT8, and the copies move half the bytes.
    An upsampling is left to TensorRT, which moves the rounding by itself where it may.
    """
    steps: dict[Value, float] = {}  # of the ops that may read rounded inputs
    for value in reversed(graph.values):
        if isinstance(value.op, ops.ThroughInt8):
            steps[value] = value.op.step
        elif isinstance(value.op, ops.ResizeNearest):
            continue
        elif copies(value.op) and value not in graph.outputs.values():
            wanted = {steps.get(user) for user in graph.users[value]}
            if len(wanted) == 1 and (step := wanted.pop()) and value.layer not in graph.fp32_layers:
                steps[value] = step

    @functools.cache
    def through_int8(x: Value, step: float) -> Value:
        return ops.ThroughInt8(step)(x)

    def rule(value: Value, inputs: tuple[Value, ...]) -> Value | None:
        if value not in steps:
            return None
        rounded = [through_int8(x, steps[value]) for x in inputs]
        return value.op(*rounded) if copies(value.op) else rounded[0]

    return graph.rewrite(rule)


def round_before_leaky(graph: Graph) -> Graph:
    """First INT8 Conv -> leaky -> ThroughInt8  gets the same rounding before the leaky too.

    TensorRT fuses no leaky ReLU into its kernels for a picture's few channels, which would write
    the network's largest tensor in FP32. Positive values come out as before. Negative ones move by
    at most a step, unless they lie beyond the range.
    """

    if graph.input.shape[0] > PICTURE_CHANNELS:
        return graph

    def rule(value: Value, inputs: tuple[Value, ...]) -> Value | None:
        if not (isinstance(value.op, ops.Activation) and value.op.name == "leaky"):
            return None
        (conv,), after = value.inputs, graph.only_user(value)
        in_int8 = isinstance(conv.op, ops.Conv) and conv.op.kernel_steps is not None
        first = in_int8 and conv.inputs[0].inputs == (graph.input,)
        if first and after and isinstance(after.op, ops.ThroughInt8):
            return value.op(after.op(*inputs))
        return None

    return graph.rewrite(rule)


def clamp_after_upsampling(graph: Graph) -> Graph:
    """Resize -> ThroughInt8  becomes  Resize -> the maximum with INT8's least value -> ThroughInt8.

    No value changes. TensorRT 8.6 moves the rounding before the Resize either way. But with a
    dynamic batch, it may find no INT8 kernel for the Resize unless this layer follows it.
    """

    def rule(value: Value, inputs: tuple[Value, ...]) -> Value | None:
        if isinstance(value.op, ops.ThroughInt8) and isinstance(inputs[0].op, ops.ResizeNearest):
            return value.op(ops.binary("max", inputs[0], -(LEVELS + 1) * value.op.step))
        return None

    return graph.rewrite(rule)


def round_in_fp32(graph: Graph) -> Graph:
    """Keeps the layers that round out of FP16, as Q/DQ takes only FP32 before ONNX's opset 19.

    TensorRT 8 parses nothing later than 17. Between two INT8 layers, tensors are INT8 either way.
    """
    rounded = [value for value in graph.values if isinstance(value.op, ops.ThroughInt8)]
    layers = {x.layer for value in rounded for x in (value, *graph.users[value])}
    return replace(graph, fp32_layers=graph.fp32_layers | layers)


def _chosen(graph: Graph, roundings: Mapping[str, Rounding]) -> dict[Value, dict[int, Rounding]]:
    """By reader, and then by the input's position."""
    chosen: dict[Value, dict[int, Rounding]] = {}
    for name, site in find_sites(graph).items():
        if name in roundings and not site.needs_fp32(graph):
            chosen.setdefault(site.reader, {})[site.position] = roundings[name]
    return chosen


def _equalise(graph: Graph, roundings: Mapping[str, Rounding]) -> Graph:
    """Depthwise(x)  becomes  Depthwise(x * gains) with its kernel divided by the gains."""
    chosen = _chosen(graph, roundings)

    def rule(value: Value, inputs: tuple[Value, ...]) -> Value | None:
        op = value.op
        if not (value in chosen and isinstance(op, ops.Conv) and chosen[value][0].gains):
            return None
        (x,), gains = inputs, np.array(chosen[value][0].gains, np.float32)
        for_filters = np.repeat(gains, len(op.kernel) // len(gains))
        op = replace(op, kernel=op.kernel / for_filters[:, None, None, None])
        # Where the convolution before can take the gains, they cost nothing.
        scales = isinstance(x.op, ops.Activation) and x.op.name in _SCALE_FREE
        source, old = (x.inputs[0], value.inputs[0].inputs[0]) if scales else (x, value.inputs[0])
        private = graph.only_user(old) and graph.only_user(value.inputs[0])
        if not (private and isinstance(source.op, ops.Conv)):
            return op(x * gains[:, None, None])
        bias = None if source.op.bias is None else source.op.bias * gains
        louder = replace(source.op, kernel=source.op.kernel * gains[:, None, None, None], bias=bias)
        y = louder(*source.inputs)
        return op(claim(x.op(y) if scales else y, source.layer))

    return graph.rewrite(rule)


def _round_kernel(conv: ops.Conv, rounding: Rounding) -> ops.Conv:
    """Rounding shifts each filter's mean output, so its bias shifts back."""
    steps = _as_half(np.abs(conv.kernel).max(axis=(1, 2, 3)) / LEVELS)
    per_filter = steps[:, None, None, None]
    kernel = np.rint(conv.kernel / per_filter) * per_filter
    errors = (kernel - conv.kernel).sum(axis=(2, 3)).reshape(conv.groups, -1, kernel.shape[1])
    shift = (errors * np.reshape(rounding.means, (conv.groups, 1, -1))).sum(axis=2).ravel()
    bias = -shift if conv.bias is None else conv.bias - shift
    return replace(conv, kernel=kernel, bias=bias.astype(np.float32), kernel_steps=steps)


def _as_half(steps: Array | float) -> Array:
    """Positive steps that FP16 holds exactly, so that they are the same in either precision."""
    # Below FP16's normal range the spacing is coarse, and rounding down would clip.
    tiny = float(_HALF.smallest_subnormal)
    whole = np.ceil(np.asarray(steps, np.float64) / tiny).clip(1, float(_HALF.max) / tiny)
    return (whole * tiny).astype(np.float16).astype(np.float32)
