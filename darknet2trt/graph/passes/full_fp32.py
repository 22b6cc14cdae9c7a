"""Makes FP32 mean FP32 on TensorRT-RTX.

Its kernels round the operands of every product to TF32, ten bits of mantissa, even with that flag
cleared, and its fused tanh is as coarse. Scores then differ from Darknet's in the third digit.
"""

from dataclasses import replace

import numpy as np

from darknet2trt.graph import ops
from darknet2trt.graph.graph import Graph
from darknet2trt.graph.ops import Array, Value

_HALF_MAX = 65504


def keep_full_precision(graph: Graph) -> Graph:
    """x . w  becomes  xh . wh + xl . wh + xh . wl, where TF32 holds each high part exactly and each
    low part is the rest;  tanh  becomes  exp and a division."""
    parts: dict[Value, tuple[Value, Value]] = {}

    def split(x: Value) -> tuple[Value, Value]:
        if x not in parts:  # FP16 has TF32's mantissa.
            high = ops.Cast("float32")(ops.Cast("float16")(ops.Clip(-_HALF_MAX, _HALF_MAX)(x)))
            parts[x] = high, x - high
        return parts[x]

    def rule(value: Value, inputs: tuple[Value, ...]) -> Value | None:
        op = value.op
        if isinstance(op, ops.Unary) and op.kind == "tanh":
            (x,) = inputs
            return ops.constant(-2, x) / (ops.exp(ops.binary("min", x, 20) * 2) + 1) + 1
        if isinstance(op, ops.MatMul):
            (a, a_low), (b, b_low) = map(split, inputs)
            return op(a_low, b) + op(a, b_low) + op(a, b)
        if not isinstance(op, ops.Conv | ops.Deconv):
            return None
        (x, x_low), (kernel, kernel_low) = split(inputs[0]), _split_array(op.kernel)
        if isinstance(op, ops.Conv) and op.groups == 1:  # One convolution can take all three.
            stacked = np.concatenate([kernel, kernel_low, kernel], axis=1)
            return replace(op, kernel=stacked)(ops.concat([x_low, x, x]))
        small = replace(op, kernel=kernel, bias=None)(x_low) + replace(
            op, kernel=kernel_low, bias=None
        )(x)
        return small + replace(op, kernel=kernel)(x)

    return graph.rewrite(rule)


def _split_array(array: Array) -> tuple[Array, Array]:
    bits = np.ascontiguousarray(array, np.float32).view(np.uint32)
    high = (bits & np.uint32(0xFFFFE000)).view(np.float32)
    return high, array - high
