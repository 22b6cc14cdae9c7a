"""The layers of re-identification networks that Darknet has no section for."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from darknet2trt.graph import Shape, Value, ops
from darknet2trt.graph.activations import activate
from darknet2trt.layers.base import Layer, Weights
from darknet2trt.layers.convolution import normalise, statistics

TORCH_EPS = 1e-5

_spatial_mean = ops.Reduce("mean", (1, 2))
_spatial_max = ops.Reduce("max", (1, 2))


@dataclass(frozen=True, kw_only=True)
class Standardize(Layer):
    """(x - mean) / std for each channel of the image."""

    section = "standardize"

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        mean, std = (np.reshape(values, (-1, 1, 1)) for values in (self.mean, self.std))
        return (inputs[0] - mean) * (1 / std)


@dataclass(frozen=True, kw_only=True)
class InstanceNorm(Layer):
    """Instance norm on the first `channels`, batch norm on any others, then an activation."""

    section = "instancenorm"
    fp32 = True  # Squares leave FP16's range at both ends.

    channels: int
    activation: str = "linear"

    def parameters(self, inputs: list[Shape]) -> dict[str, Shape]:
        total = inputs[0][0]
        others = (total - self.channels,)
        return {"gamma": (total,), "beta": (total,), "mean": others, "variance": others}

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        (x,) = inputs
        mean = _spatial_mean(x)
        centred = x - mean
        variance = _spatial_mean(centred * centred)
        if self.channels < x.shape[0]:
            # Choosing between the statistics spares a slice and a join of the large tensor.
            measured = (np.arange(x.shape[0]) < self.channels)[:, None, None]
            mean, variance = (
                value * measured + np.pad(weights[name], (self.channels, 0))[:, None, None]
                for name, value in (("mean", mean), ("variance", variance))
            )
            centred = x - mean
        gamma = ops.constant(weights["gamma"][:, None, None], x)
        scale = gamma / ops.sqrt(variance + TORCH_EPS)
        return activate(centred * scale + weights["beta"][:, None, None], self.activation)


@dataclass(frozen=True, kw_only=True)
class NonLocal(Layer):
    """Attention without softmax, added to `layer`. The layer before it gives g, theta and phi.

    Each position gets the mean over positions j of (theta . phi_j) g_j, then a 1x1 convolution
    back to the channels of `layer`, and batch norm.
    """

    section = "nonlocal"
    fp32 = True  # A product of three activations.

    layer: int

    def sources(self) -> tuple[int, ...]:
        return (self.origin.index - 1, self.layer)

    def output_shape(self, inputs: list[Shape]) -> Shape:
        return inputs[1]

    def parameters(self, inputs: list[Shape]) -> dict[str, Shape]:
        inner, channels = inputs[0][0] // 3, inputs[1][0]
        kernel: dict[str, Shape] = {"kernel": (channels, inner, 1, 1)}
        return {"bias": (channels,), "beta": (channels,)} | statistics(channels) | kernel

    def multiply_adds(self, inputs: list[Shape]) -> int:
        inner, (channels, height, width) = inputs[0][0] // 3, inputs[1]
        return height * width * inner * (2 * inner + channels)

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        projections, x = inputs
        inner, (_, height, width) = projections.shape[0] // 3, x.shape
        g, theta, phi = (projections.slice(0, part * inner, inner) for part in range(3))
        # (g phi') theta, because g (phi' theta) needs a matrix of positions x positions.
        if inner == 1:  # The usual width: all is element-wise, and fuses with the sum.
            y = theta * _spatial_mean(g * phi)
            y = y * weights["kernel"][:, 0] + weights["bias"][:, None, None]
        else:
            g, theta, phi = (value.reshape(inner, -1) for value in (g, theta, phi))
            mix = ops.MatMul()(g, phi.transpose(1, 0)) / (height * width)
            y = ops.MatMul()(mix, theta).reshape(inner, height, width)
            y = ops.Conv(weights["kernel"], weights["bias"])(y)
        return normalise(y, weights, TORCH_EPS) + x


@dataclass(frozen=True, kw_only=True)
class GemPool(Layer):
    """The generalised mean of each channel: (mean of x^p)^(1/p)."""

    section = "gempool"
    fp32 = True  # A cube passes FP16's largest value from 41 on.

    p: float = 3.0

    def output_shape(self, inputs: list[Shape]) -> Shape:
        return (inputs[0][0], 1, 1)

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        return _spatial_mean(ops.binary("max", inputs[0], 1e-6) ** self.p) ** (1 / self.p)


@dataclass(frozen=True, kw_only=True)
class GlobalPool(Layer):
    """The other ways from a feature map to a vector. `identity` takes the top left position."""

    section = "globalpool"

    kind: Literal["max", "avgmax", "clipavg", "identity", "flatten"]

    def output_shape(self, inputs: list[Shape]) -> Shape:
        return (math.prod(inputs[0]) if self.kind == "flatten" else inputs[0][0], 1, 1)

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        (x,) = inputs
        match self.kind:
            case "max":
                return _spatial_max(x)
            case "avgmax":
                return _spatial_mean(x) + _spatial_max(x)
            case "clipavg":
                return ops.Clip(0, 1)(_spatial_mean(x))
            case "identity":
                return x.slice(1, 0, 1).slice(2, 0, 1)
            case "flatten":
                return x.reshape(-1, 1, 1)


@dataclass(frozen=True, kw_only=True)
class Embedding(Layer):
    """The output: pooled features as a flat vector, after batch norm if the model has that neck."""

    section = "embedding"
    fp32 = True  # The neck subtracts a mean that may be far larger than what is left.

    batch_normalize: bool = True

    def output_shape(self, inputs: list[Shape]) -> Shape:
        return (inputs[0][0],)

    def parameters(self, inputs: list[Shape]) -> dict[str, Shape]:
        size = inputs[0][0]
        return {"beta": (size,), **statistics(size)} if self.batch_normalize else {}

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        x = inputs[0].reshape(-1)
        return normalise(x, weights, TORCH_EPS) if self.batch_normalize else x
