"""The detection layers of YOLOR, and the anchor-free ones of YOLOv6, v8, YOLOX and PP-YOLOE."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from darknet2trt.graph import Array, Shape, Value, ops
from darknet2trt.graph.heads import AnchorHead, DistanceHead, OffsetHead, Point, grid_cells
from darknet2trt.layers.base import HeadLayer, Layer, Weights, text
from darknet2trt.layers.heads import Yolo


def level_grids(strides: Sequence[float], network: Shape, rows: int) -> list[ops.Pair] | None:
    """Each level's height and width, or None if these strides do not give `rows` cells."""
    # A padded convolution rounds an odd size up, and a pool rounds it down.
    for rounded in (np.floor, np.ceil):
        sides = rounded(np.array(network[1:]) / np.array(strides, np.float64)[:, None])
        if sides.prod(axis=1).sum() == rows and sides.min() >= 1:
            return [(int(height), int(width)) for height, width in sides]
    return None


def level_points(strides: Sequence[float], grids: Sequence[ops.Pair], offset: float) -> Array:
    """(x, y, stride) of every cell: level by level, then row by row."""
    levels = [
        np.column_stack([grid_cells(height, width) + offset, np.full(height * width, stride)])
        for stride, (height, width) in zip(strides, grids, strict=True)
    ]
    return np.concatenate(levels).astype(np.float32)


def _as_tuples(points: Array) -> tuple[Point, ...]:
    return tuple((x, y, stride) for x, y, stride in points.tolist())


def _matrix(layer: Layer, x: Shape, meaning: str) -> tuple[int, int]:
    if len(x) != 2:
        raise layer.error(
            f"needs a {meaning} input but gets {text(x)}. Flatten each level with a [shuffle], "
            "and join the levels with a [route] along the cells."
        )
    return x[0], x[1]


@dataclass(frozen=True, kw_only=True)
class Yolor(Yolo):
    """[yolo] in YOLOR: a sigmoid on every entry, then the decoding of `new_coords=1`."""

    scale_x_y: float = 2.0
    new_coords: bool = True

    def head(self, inputs: list[Shape], network: Shape, weights: Weights) -> AnchorHead:
        return replace(super().head(inputs, network, weights), logits=True, class_scores="sigmoid")

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        return super().lower([ops.sigmoid(inputs[0])], weights)


@dataclass(frozen=True, kw_only=True)
class Cls(Layer):
    """[cls]: the class probabilities of the [reg] that follows. Gives cells x classes."""

    section = "cls"

    def output_shape(self, inputs: list[Shape]) -> Shape:
        return _matrix(self, inputs[0], "classes x cells")[::-1]

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        return inputs[0].transpose(1, 0)


@dataclass(frozen=True, kw_only=True)
class DistanceLayer(HeadLayer):
    """A head whose weights are each cell's anchor point, in cells, and its stride."""

    def parameters(self, inputs: list[Shape]) -> dict[str, Shape]:
        cells = inputs[0][1]
        return {"points": (cells, 2), "strides": (cells,)}

    def _points(self, weights: Weights) -> tuple[Point, ...]:
        return _as_tuples(np.column_stack([weights["points"], weights["strides"]]))


@dataclass(frozen=True, kw_only=True)
class Reg(DistanceLayer):
    """[reg]: boxes as (anchor - left and top, anchor + right and bottom) x stride."""

    section = "reg"
    fp32 = True

    scores: int  # the layer that feeds [cls]

    def sources(self) -> tuple[int, ...]:
        return (self.origin.index - 1, self.scores)

    def output_shape(self, inputs: list[Shape]) -> Shape:
        cells = inputs[1][1]
        if _matrix(self, inputs[0], "4 x cells") != (4, cells):
            raise self.error(
                f"needs 4x{cells} distances, four for each cell of [cls], but gets "
                f"{text(inputs[0])}. Check the [route] before it."
            )
        return (cells, 4)

    def head(self, inputs: list[Shape], network: Shape, weights: Weights) -> DistanceHead:
        return DistanceHead(classes=self.classes, points=self._points(weights))

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        return self.head([], (), weights).decode(*inputs)[0]


@dataclass(frozen=True, kw_only=True)
class DetectV8(DistanceLayer):
    """[detect_v8]: `num` logits of four distributions of distances, then the classes' logits."""

    section = "detect_v8"

    num: int

    def output_shape(self, inputs: list[Shape]) -> Shape:
        channels, _ = _matrix(self, inputs[0], "channels x cells")
        if self.num % 4:
            raise self.error(f"has num={self.num}, but needs as many bins for each of four sides.")
        if channels != self.num + self.classes:
            fix = f" Set classes={channels - self.num}." if channels > self.num else ""
            raise self.error(
                f"needs num={self.num} + classes={self.classes} input channels but gets "
                f"{channels}.{fix}"
            )
        return inputs[0]

    def head(self, inputs: list[Shape], network: Shape, weights: Weights) -> DistanceHead:
        return DistanceHead(classes=self.classes, points=self._points(weights), bins=self.num // 4)

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        return inputs[0]


@dataclass(frozen=True, kw_only=True)
class DetectX(HeadLayer):
    """[detect_x]: for each cell of each level, an offset, a log size, objectness and classes."""

    section = "detect_x"

    strides: tuple[int, ...]
    grids: tuple[ops.Pair, ...]  # each level's height and width

    def output_shape(self, inputs: list[Shape]) -> Shape:
        cells, entries = _matrix(self, inputs[0], "cells x (5 + classes)")
        if entries < 6:
            raise self.error(f"needs 5 + classes values for each cell but gets {entries}.")
        if cells != sum(height * width for height, width in self.grids):
            raise self.error(
                f"gets {cells} cells, which strides={', '.join(map(str, self.strides))} do not "
                "give. Use a network size that is a multiple of the largest stride."
            )
        return inputs[0]

    def head(self, inputs: list[Shape], network: Shape, weights: Weights) -> OffsetHead:
        points = level_points(self.strides, self.grids, offset=0)
        return OffsetHead(classes=self.classes, points=_as_tuples(points))

    def lower(self, inputs: list[Value], weights: Weights) -> Value:
        return inputs[0]
