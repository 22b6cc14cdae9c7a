"""Keeps TensorRT-RTX from fusing a sum that its Hopper kernels would get wrong.

There, a kernel may start before the one ahead of it has ended. A convolution then waits for its own
input, but fetches the other operand of a fused sum at once. If the kernel ahead is still writing
that operand, as ResNet's projection is, the result holds stale values, and differs from run to run.
"""

import math

from darknet2trt.graph import ops
from darknet2trt.graph.graph import Graph
from darknet2trt.graph.ops import Value

_PRODUCTS = ops.Conv | ops.Deconv | ops.MatMul
_POINTWISE = ops.Activation | ops.Unary | ops.LeakyRelu | ops.Clip | ops.Cast | ops.Binary
_FUSING = _POINTWISE | ops.Reshape | ops.Transpose


def unfuse_fresh_operands(graph: Graph) -> Graph:
    """Conv(x) + y  becomes a kernel of its own, unless y was ready a whole product before x.

    So the usual residual, y -> Conv -> Conv + y, stays fused. Any elementwise op counts as a sum.
    """
    racing = _racing(graph)

    def rule(value: Value, inputs: tuple[Value, ...]) -> Value | None:
        return unfused(value.op, *inputs) if value in racing else None

    return graph.rewrite(rule)


def unfused(op: ops.Op, a: Value, b: Value) -> Value:
    """`op(a, b)` in two halves, joined. Nothing fuses through the slices, which cost no kernel."""
    whole = op(a, b)
    axis, size = next(((i, n) for i, n in enumerate(whole.shape) if n > 1), (0, 1))
    if size == 1:
        return whole

    def half(start: int, length: int) -> Value:
        return op(*(x.slice(axis, start, length) if x.shape[axis] > 1 else x for x in (a, b)))

    return ops.concat([half(0, size // 2), half(size // 2, size - size // 2)], axis)


def _racing(graph: Graph) -> set[Value]:
    """Sets of values are bit masks here, as a deep network has thousands of ancestors."""
    bit: dict[Value, int] = {}
    needs: dict[Value, int] = {}  # the value, and all that it is computed from
    settled: dict[Value, int] = {}  # those of them with a product in between
    hosts: dict[Value, tuple[Value, ...]] = {}  # the products whose kernels it could join
    racing = set()

    for value in graph.values:
        varies = value is graph.input or any(needs[x] for x in value.inputs)
        bit[value] = 1 << len(bit) if varies else 0
        needs[value], settled[value], hosts[value] = bit[value], 0, ()
        for x in value.inputs:
            needs[value] |= needs[x]
            settled[value] |= needs[x] if isinstance(value.op, _PRODUCTS) else settled[x]
        if isinstance(value.op, _PRODUCTS):
            hosts[value] = (value,)
        elif isinstance(value.op, _FUSING):
            for x, other in zip(value.inputs, value.inputs[::-1], strict=True):
                if math.prod(x.shape) != math.prod(value.shape):
                    continue
                for host in hosts[x]:
                    apart = bit[other] and not needs[other] & bit[host]
                    if apart and not any(settled[y] & bit[other] for y in host.inputs):
                        racing.add(value)
                    # A product cannot take in an op that needs another product of its result.
                    if not settled[other] & bit[host] and host not in hosts[value]:
                        hosts[value] += (host,)
            if value in racing:
                hosts[value] = ()
    return racing
