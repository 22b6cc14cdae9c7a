"""Layers that keep their input's values in place: identities, activations and normalisations."""

import math
from dataclasses import dataclass

import numpy as np

from darknet2trt.graph import Shape, Value, ops
from darknet2trt.graph.activations import activate
from darknet2trt.layers.base import Layer, Weights


@dataclass(frozen=True, kw_only=True)
class Empty(Layer):
    """[empty]: passes its input on."""

    section = "empty"

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        return inputs[0]


@dataclass(frozen=True, kw_only=True)
class Dropout(Empty):
    """[dropout]: does nothing at inference."""

    section = "dropout"


@dataclass(frozen=True, kw_only=True)
class Cost(Layer):
    """[cost]: a training loss. It is never the network's output."""

    section = "cost"

    def output_shape(self, inputs: list[Shape]) -> Shape:
        return (math.prod(inputs[0]), 1, 1)

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        return inputs[0].reshape(-1, 1, 1)


@dataclass(frozen=True, kw_only=True)
class Contrastive(Cost):
    """[contrastive]: a training loss."""

    section = "contrastive"


@dataclass(frozen=True, kw_only=True)
class Activation(Layer):
    """[activation]: an activation alone."""

    section = "activation"

    activation: str = "linear"

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        return activate(inputs[0], self.activation)


@dataclass(frozen=True, kw_only=True)
class Softmax(Layer):
    """[softmax]: over `groups` equal runs of the flattened input, or over each pixel's channels."""

    section = "softmax"
    fp32 = True

    groups: int = 1
    temperature: float = 1.0
    spatial: bool = False

    def output_shape(self, inputs: list[Shape]) -> Shape:
        count = math.prod(inputs[0])
        if count % self.groups:
            raise self.error(f"cannot cut {count} values into groups={self.groups}.")
        if self.temperature == 0:
            raise self.error("has temperature=0, which would divide by zero.")
        return (count, 1, 1)

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        (x,) = inputs
        if self.spatial:
            return ops.Softmax(0)(x).reshape(-1, 1, 1)
        runs = x.reshape(self.groups, -1)
        runs = runs if self.temperature == 1 else runs / self.temperature
        return ops.Softmax(1)(runs).reshape(-1, 1, 1)


@dataclass(frozen=True, kw_only=True)
class L2Norm(Layer):
    """[l2norm]: each pixel's channels divided by their length."""

    section = "l2norm"
    fp32 = True

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        (x,) = inputs
        return x / ops.sqrt(ops.Reduce("sum", (0,))(x * x))


@dataclass(frozen=True, kw_only=True)
class Normalization(Layer):
    """[normalization]: local response normalisation across channels."""

    section = "normalization"
    fp32 = True

    size: int = 5
    alpha: float = 0.0001
    beta: float = 0.75
    kappa: float = 1.0

    def output_shape(self, inputs: list[Shape]) -> Shape:
        channels, _, _ = self.image(inputs[0])
        if self.size // 2 >= channels:
            raise self.error(f"has size={self.size} but gets only {channels} channels.")
        return inputs[0]

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        (x,) = inputs
        squares, window = x * x, np.ones((1, 1, self.size, 1), np.float32)
        before, after = ((self.size - 1) // 2, 0), (self.size // 2, 0)
        sums = ops.Conv(window, None, (1, 1), before, after)(squares.reshape(1, x.shape[0], -1))
        # Darknet's running sum never adds this channel, yet later subtracts it.
        sums = sums.reshape(*x.shape) - squares.slice(0, self.size // 2, 1)
        return x * (sums * self.alpha + self.kappa) ** -self.beta
