"""What every layer record is: a place in a file, a shape rule, parameters and a meaning as ops."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from darknet2trt.errors import ModelError
from darknet2trt.graph import Array, Shape, Value
from darknet2trt.graph.heads import Head

Weights = Mapping[str, Array]
"""One layer's float32 arrays, named and shaped as its `parameters` says."""

NETWORK_INPUT = -1
"""In `Layer.sources`: the image."""


@dataclass(frozen=True)
class Origin:
    file: str
    line: int | None
    index: int


@dataclass(frozen=True, kw_only=True)
class Layer(ABC):
    """One section of a cfg. Records compare equal wherever they were written."""

    section: ClassVar[str]
    fp32: ClassVar[bool] = False
    """Whether it needs FP32 even in an FP16 engine."""

    origin: Origin = field(compare=False, repr=False)

    @property
    def name(self) -> str:
        """What engine layers and reports call it."""
        return f"{self.origin.index}_{self.section}"

    def sources(self) -> tuple[int, ...]:
        """The layers whose outputs it reads, by number. The methods below get them in order."""
        return (self.origin.index - 1,)

    def check(self, layers: Sequence[Layer], shapes: Mapping[int, Shape]) -> None:
        """Raises `ModelError` if it does not suit the `layers` before it, which give `shapes`."""
        return

    def output_shape(self, inputs: list[Shape]) -> Shape:
        """Raises `ModelError` if the inputs do not suit it."""
        return inputs[0]

    def parameters(self, inputs: list[Shape]) -> dict[str, Shape]:
        """Its arrays, in the order of a Darknet `.weights` file."""
        return {}

    def constants(self, inputs: list[Shape]) -> int:
        """How many values its ops hold besides its own parameters. They count against a limit."""
        return 0

    def multiply_adds(self, inputs: list[Shape]) -> int:
        return 0

    @abstractmethod
    def lower(self, inputs: list[Value], weights: Weights) -> Value: ...

    def error(self, message: str) -> ModelError:
        """`message` continues the sentence "[section] (layer N) ..."."""
        subject = f"[{self.section}] (layer {self.origin.index})"
        return ModelError(f"{subject} {message}", self.origin.file, self.origin.line)

    def image(self, x: Shape) -> tuple[int, int, int]:
        """`x` as channels, height and width."""
        if len(x) != 3:
            raise self.error(f"needs a channels x height x width input but gets {text(x)}.")
        return x[0], x[1], x[2]


@dataclass(frozen=True, kw_only=True)
class HeadLayer(Layer):
    """A layer whose inputs are decoded to boxes. `lower` gives what a following layer would see."""

    classes: int

    @abstractmethod
    def head(self, inputs: list[Shape], network: Shape, weights: Weights) -> Head:
        """How to decode its sources, for a network whose input is `network`."""


def text(shape: Shape) -> str:
    return "x".join(map(str, shape))
