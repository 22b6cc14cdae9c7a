"""Layers with learned kernels and their normalisation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from darknet2trt.graph import Shape, Value, ops
from darknet2trt.graph.activations import activate
from darknet2trt.layers.base import Layer, Weights, text

DARKNET_EPS = 1e-5


def statistics(channels: int) -> dict[str, Shape]:
    return {"gamma": (channels,), "mean": (channels,), "variance": (channels,)}


def _per_filter(filters: int, bias: bool, batch_normalize: bool) -> dict[str, Shape]:
    """The arrays that come before a kernel."""
    shapes: dict[str, Shape] = {"bias": (filters,)} if bias else {}
    if batch_normalize:
        shapes |= {"beta": (filters,)} | statistics(filters)
    return shapes


def normalise(x: Value, weights: Weights, eps: float) -> Value:
    beta = weights.get("beta", np.zeros(1, np.float32))
    return ops.batch_norm(x, weights["gamma"], beta, weights["mean"], weights["variance"], eps)


def blurred_shape(x: Shape, antialiasing: int, stride: ops.Pair) -> Shape:
    size, pad = (2, 0) if antialiasing == 2 else (3, 1)
    return (x[0], *ops.windows(x, (size, size), stride, (pad, pad), (pad, pad)))


def blur(x: Value, antialiasing: int, stride: ops.Pair) -> Value:
    """The fixed depthwise filter that does an antialiased layer's striding."""
    taps, pad = ([0.5, 0.5], (0, 0)) if antialiasing == 2 else ([0.25, 0.5, 0.25], (1, 1))
    kernel = np.tile(np.outer(taps, taps).astype(np.float32), (x.shape[0], 1, 1, 1))
    return ops.Conv(kernel, None, stride, pad, pad, groups=x.shape[0])(x)


@dataclass(frozen=True, kw_only=True)
class Convolutional(Layer):
    """[convolutional]: convolution, bias, batch norm, activation."""

    section = "convolutional"

    filters: int
    size: int = 1
    stride_x: int = 1
    stride_y: int = 1
    padding: int = 0  # pixels on each side, before dilation
    dilation: int = 1
    groups: int = 1
    bias: bool = True
    batch_normalize: bool = False
    eps: float = DARKNET_EPS
    activation: str = "linear"
    antialiasing: int = 0
    share_index: int | None = None  # the layer whose weights it uses
    flipped: bool = False  # whether a .weights file holds the kernel transposed

    def _convolved(self, x: Shape) -> Shape:
        stride = (1, 1) if self.antialiasing else (self.stride_y, self.stride_x)
        pad = (self.padding, self.padding)
        return (self.filters, *ops.windows(x, (self.size, self.size), stride, pad, pad))

    def output_shape(self, inputs: list[Shape]) -> Shape:
        channels, _, _ = self.image(inputs[0])
        if channels % self.groups or self.filters % self.groups:
            raise self.error(
                f"has groups={self.groups}, which must divide both its {channels} input channels "
                f"and filters={self.filters}."
            )
        shape = self._convolved(inputs[0])
        if self.antialiasing:
            return blurred_shape(shape, self.antialiasing, (self.stride_y, self.stride_x))
        return shape

    def check(self, layers: Sequence[Layer], shapes: Mapping[int, Shape]) -> None:
        if self.share_index is None:
            return
        owner = layers[self.share_index]
        if not isinstance(owner, Convolutional):
            raise self.error(f"shares weights with layer {self.share_index}, a [{owner.section}].")
        mine, theirs = (x.arrays(shapes[x.sources()[0]])["kernel"] for x in (self, owner))
        if mine != theirs:
            raise self.error(
                f"needs a {text(mine)} kernel but shares the {text(theirs)} kernel of layer "
                f"{self.share_index}. Make filters, size and input channels agree."
            )

    def parameters(self, inputs: list[Shape]) -> dict[str, Shape]:
        return {} if self.share_index is not None else self.arrays(inputs[0])

    def constants(self, inputs: list[Shape]) -> int:
        copied = 0 if self.share_index is None else math.prod(self.arrays(inputs[0])["kernel"])
        return copied + (9 * self.filters if self.antialiasing else 0)

    def arrays(self, x: Shape) -> dict[str, Shape]:
        """The arrays that it uses, whether its own or shared."""
        shapes = _per_filter(self.filters, self.bias, self.batch_normalize)
        return shapes | {"kernel": (self.filters, x[0] // self.groups, self.size, self.size)}

    def multiply_adds(self, inputs: list[Shape]) -> int:
        return math.prod(self._convolved(inputs[0])) * inputs[0][0] // self.groups * self.size**2

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        stride = (self.stride_y, self.stride_x)
        pad = (self.padding * self.dilation,) * 2
        x = ops.Conv(
            weights["kernel"],
            weights.get("bias"),
            stride=(1, 1) if self.antialiasing else stride,
            pad_before=pad,
            pad_after=pad,
            dilation=(self.dilation, self.dilation),
            groups=self.groups,
        )(*inputs)
        if "gamma" in weights:
            x = normalise(x, weights, self.eps)
        x = activate(x, self.activation)
        return blur(x, self.antialiasing, stride) if self.antialiasing else x


@dataclass(frozen=True, kw_only=True)
class Deconvolutional(Layer):
    """[deconvolutional]: transposed convolution, bias, batch norm, activation."""

    section = "deconvolutional"

    filters: int
    size: int = 1
    stride: int = 1
    padding: int = 0
    groups: int = 1
    bias: bool = True
    batch_normalize: bool = False
    eps: float = DARKNET_EPS
    activation: str = "linear"

    def output_shape(self, inputs: list[Shape]) -> Shape:
        channels, *sides = self.image(inputs[0])
        if channels % self.groups or self.filters % self.groups:
            raise self.error(f"has groups={self.groups}, which must divide its channel counts.")
        return (
            self.filters,
            *((n - 1) * self.stride + self.size - 2 * self.padding for n in sides),
        )

    def parameters(self, inputs: list[Shape]) -> dict[str, Shape]:
        shapes = _per_filter(self.filters, self.bias, self.batch_normalize)
        kernel = (inputs[0][0], self.filters // self.groups, self.size, self.size)
        return shapes | {"kernel": kernel}

    def multiply_adds(self, inputs: list[Shape]) -> int:
        return math.prod(inputs[0]) * self.filters // self.groups * self.size**2

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        kernel, bias = weights["kernel"], weights.get("bias")
        x = ops.Deconv(kernel, bias, self.stride, self.padding, self.groups)(*inputs)
        if self.batch_normalize:
            x = normalise(x, weights, self.eps)
        return activate(x, self.activation)


@dataclass(frozen=True, kw_only=True)
class Connected(Layer):
    """[connected]: a matrix times the flattened input."""

    section = "connected"

    output: int
    batch_normalize: bool = False
    activation: str = "linear"

    def output_shape(self, inputs: list[Shape]) -> Shape:
        return (self.output, 1, 1)

    def parameters(self, inputs: list[Shape]) -> dict[str, Shape]:
        matrix: dict[str, Shape] = {"matrix": (self.output, math.prod(inputs[0]))}
        if self.batch_normalize:
            return {"beta": (self.output,)} | matrix | statistics(self.output)
        return {"bias": (self.output,)} | matrix

    def multiply_adds(self, inputs: list[Shape]) -> int:
        return self.output * math.prod(inputs[0])

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        kernel = weights["matrix"][:, :, None, None]
        x = ops.Conv(kernel, weights.get("bias"))(inputs[0].reshape(-1, 1, 1))
        if self.batch_normalize:
            x = normalise(x, weights, DARKNET_EPS)
        return activate(x, self.activation)


@dataclass(frozen=True, kw_only=True)
class Local(Layer):
    """[local]: a convolution with its own kernel at each output position."""

    section = "local"

    filters: int
    size: int = 1
    stride: int = 1
    padding: int = 0
    activation: str = "linear"

    def output_shape(self, inputs: list[Shape]) -> Shape:
        size, stride, pad = ((n, n) for n in (self.size, self.stride, self.padding))
        return (self.filters, *ops.windows(self.image(inputs[0]), size, stride, pad, pad))

    def parameters(self, inputs: list[Shape]) -> dict[str, Shape]:
        _, height, width = shape = self.output_shape(inputs)
        return {
            "bias": shape,
            "kernel": (height * width, self.filters, inputs[0][0] * self.size**2),
        }

    def multiply_adds(self, inputs: list[Shape]) -> int:
        return math.prod(self.parameters(inputs)["kernel"])

    def constants(self, inputs: list[Shape]) -> int:
        return inputs[0][0] * self.size**4

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        (x,), taps = inputs, self.size**2
        # A depthwise convolution with one-hot kernels lays each window out along the channels.
        one_hot = np.eye(taps, dtype=np.float32).reshape(taps, 1, self.size, self.size)
        stride, pad = (self.stride,) * 2, (self.padding,) * 2
        kernel = np.tile(one_hot, (x.shape[0], 1, 1, 1))
        patches = ops.Conv(kernel, None, stride, pad, pad, groups=x.shape[0])(x)
        depth, height, width = patches.shape
        rows = patches.transpose(1, 2, 0).reshape(height * width, 1, depth)
        y = ops.MatMul()(rows, ops.constant(weights["kernel"].transpose(0, 2, 1), rows))
        y = y.reshape(height, width, self.filters).transpose(2, 0, 1)
        return activate(y + weights["bias"], self.activation)


@dataclass(frozen=True, kw_only=True)
class BatchNorm(Layer):
    """[batchnorm]: batch norm alone, then an activation."""

    section = "batchnorm"

    eps: float = DARKNET_EPS
    activation: str = "linear"
    beta: bool = True  # pjreddie's Darknet stores none

    def parameters(self, inputs: list[Shape]) -> dict[str, Shape]:
        channels = inputs[0][0]
        shift: dict[str, Shape] = {"beta": (channels,)} if self.beta else {}
        return shift | statistics(channels)

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        return activate(normalise(inputs[0], weights, self.eps), self.activation)


@dataclass(frozen=True, kw_only=True)
class Implicit(Layer):
    """[implicit]: a learned constant."""

    section = "implicit"

    filters: int
    atoms: int = 1

    def output_shape(self, inputs: list[Shape]) -> Shape:
        return (self.filters, self.atoms, 1)

    def parameters(self, inputs: list[Shape]) -> dict[str, Shape]:
        return {"values": self.output_shape(inputs)}

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        # A zero taken from the input gives the constant a batch, which a [route] needs.
        zero = inputs[0].reshape(-1, 1, 1).slice(0, 0, 1) * 0
        return zero + weights["values"]
