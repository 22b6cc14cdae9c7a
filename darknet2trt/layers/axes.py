"""Layers that work on chosen axes of any tensor: shuffle, softmax and reduce."""

import math
from dataclasses import dataclass

from darknet2trt.graph import Shape, Value, ops
from darknet2trt.layers.base import Layer, Weights, text

MAX_AXES = 7  # TensorRT takes eight, with the batch.


def _resolved(layer: Layer, axes: tuple[int, ...], x: Shape) -> tuple[int, ...]:
    """`axes` counted from the front."""
    for axis in axes:
        if not -len(x) <= axis < len(x):
            raise layer.error(f"names axis {axis}, but its {text(x)} input has {len(x)} axes.")
    return tuple(sorted({axis % len(x) for axis in axes}))


@dataclass(frozen=True, kw_only=True)
class Shuffle(Layer):
    """[shuffle]: transpose, reshape, transpose. An empty step is left out.

    An item of `reshape` is a size, -1 for the rest, 0 for the size that the axis has, or letters
    of "chw" for a product of the sizes of layer `sizes_from`, by default the input.
    """

    section = "shuffle"

    transpose1: tuple[int, ...] = ()
    reshape: tuple[int | str, ...] = ()
    transpose2: tuple[int, ...] = ()
    sizes_from: int | None = None

    def sources(self) -> tuple[int, ...]:
        previous = super().sources()
        return previous if self.sizes_from is None else (*previous, self.sizes_from)

    def output_shape(self, inputs: list[Shape]) -> Shape:
        shape = self._reshaped(self._transposed(inputs[0], self.transpose1), inputs[-1])
        return self._transposed(shape, self.transpose2)

    def _transposed(self, x: Shape, order: tuple[int, ...]) -> Shape:
        if order and sorted(order) != list(range(len(x))):
            raise self.error(
                f"cannot transpose {text(x)} by {', '.join(map(str, order))}. "
                f"Name each axis from 0 to {len(x) - 1} once."
            )
        return tuple(x[axis] for axis in order) or x

    def _reshaped(self, x: Shape, lettered: Shape) -> Shape:
        letters = dict(zip("chw", lettered, strict=False))
        sizes = []
        for axis, item in enumerate(self.reshape):
            if isinstance(item, str):
                sizes.append(math.prod(letters.get(letter, 0) for letter in item))
            else:
                sizes.append(x[axis] if item == 0 and axis < len(x) else item)
        if -1 in sizes and 0 not in sizes:
            sizes[sizes.index(-1)] = math.prod(x) // abs(math.prod(sizes))
        if sizes and (min(sizes) < 1 or math.prod(sizes) != math.prod(x)):
            raise self.error(
                f"cannot reshape {text(x)} to {', '.join(map(str, self.reshape))}. "
                "Make `reshape` agree with `filters` in the layers before it."
            )
        return tuple(sizes) or x

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        x = inputs[0].transpose(*self.transpose1)
        return x.reshape(*self._reshaped(x.shape, inputs[-1].shape)).transpose(*self.transpose2)


@dataclass(frozen=True, kw_only=True)
class AxisSoftmax(Layer):
    """[softmax] with `axes`: along one axis, keeping the shape."""

    section = "softmax"
    fp32 = True

    axis: int

    def output_shape(self, inputs: list[Shape]) -> Shape:
        _resolved(self, (self.axis,), inputs[0])
        return inputs[0]

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        return ops.Softmax(self.axis % len(inputs[0].shape))(*inputs)


@dataclass(frozen=True, kw_only=True)
class Reduce(Layer):
    """[reduce]: the mean over `axes`, which stay with size 1 if `keep`."""

    section = "reduce"

    axes: tuple[int, ...]
    keep: bool = False

    def output_shape(self, inputs: list[Shape]) -> Shape:
        (x,) = inputs
        axes = _resolved(self, self.axes, x)
        if self.keep:
            return ops.Reduce("mean", axes).shape(x)
        return tuple(size for axis, size in enumerate(x) if axis not in axes) or (1,)

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        (x,) = inputs
        mean = ops.Reduce("mean", _resolved(self, self.axes, x.shape))(x)
        return mean.reshape(*self.output_shape([x.shape]))
