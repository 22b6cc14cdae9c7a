"""The plugin that decodes all of a network's heads into `boxes` and `scores`."""

from __future__ import annotations

import ctypes
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from darknet2trt.cuda.kernels import Argument, Pointer, blocks, fields, launch
from darknet2trt.graph import Array, Shape
from darknet2trt.graph.heads import AnchorHead, DistanceHead, Head, OffsetHead, with_inputs
from darknet2trt.plugins.base import DeviceTensor, Plugin

_THREADS, _ROWS_PER_BLOCK = 256, 8


class _Tensor(ctypes.Structure):
    _fields_ = fields(pointer="data", long="image_stride", int="channel_stride cell_stride half")


class _Rows(ctypes.Structure):
    _fields_ = fields(pointer="boxes scores", int="first count total classes")


class _AnchorHead(ctypes.Structure):
    _fields_ = fields(
        pointer="anchors", int="count grid_width", float="cell_width cell_height scale_xy shift"
    ) + fields(int="logits square class_scores gaussian classfix")


@dataclass(frozen=True)
class Decode(Plugin):
    name = "darknet2trt_Decode"
    field_types: ClassVar[Mapping[str, str]] = {"heads": "int8"}  # JSON
    takes_half = True

    heads: tuple[Head, ...]

    @staticmethod
    def supports(heads: Sequence[Head]) -> bool:
        return all(isinstance(head, AnchorHead | DistanceHead | OffsetHead) for head in heads)

    def fields(self) -> dict[str, Array]:
        text = json.dumps([head.to_json() for head in self.heads])
        return {"heads": np.frombuffer(text.encode(), np.int8)}

    @classmethod
    def from_fields(cls, fields: Mapping[str, Array]) -> Decode:
        return cls(tuple(map(Head.from_json, json.loads(fields["heads"].tobytes()))))

    def output_shapes(self) -> list[Shape]:
        rows = sum(head.rows for head in self.heads)
        return [(rows, 4), (rows, self.heads[0].classes)]

    def tables(self) -> list[Array]:
        def table(head: Head) -> Array:
            assert isinstance(head, AnchorHead | DistanceHead | OffsetHead)
            return np.array(head.anchors if isinstance(head, AnchorHead) else head.points, "f4")

        return [table(head) for head in self.heads]

    def launch(
        self,
        stream: int,
        batch: int,
        inputs: Sequence[DeviceTensor],
        outputs: Sequence[int],
        workspace: int,
    ) -> None:
        first, (total, classes) = 0, self.output_shapes()[1]
        pairs = zip(with_inputs(self.heads, inputs), self.table_pointers(), strict=True)
        for (head, tensors), table in pairs:
            kernel, arguments = _kernel(head, tensors, table)
            rows = _Rows(*outputs, first, head.rows, total, classes)
            grid = (blocks(head.rows, _ROWS_PER_BLOCK), batch)
            launch(f"decode.{kernel}", stream, grid, (_THREADS,), *arguments, rows)
            first += head.rows


def _planar(x: DeviceTensor, channels: int, cells: int) -> _Tensor:
    return _Tensor(x.pointer, channels * cells, cells, 1, x.half)


def _interleaved(x: DeviceTensor, channels: int, cells: int) -> _Tensor:
    return _Tensor(x.pointer, channels * cells, 1, channels, x.half)


def _kernel(head: Head, inputs: Sequence[DeviceTensor], table: int) -> tuple[str, list[Argument]]:
    if isinstance(head, AnchorHead):
        count, cells = len(head.anchors), head.grid[0] * head.grid[1]
        tensor = (
            _interleaved(inputs[0], head.depth, cells)
            if head.depth
            else _planar(inputs[0], count * head.entries, cells)
        )
        return "decode_anchors", [
            tensor,
            _AnchorHead(
                table,
                count,
                head.grid[1],
                *head.cell[::-1],
                head.scale_xy,
                head.centre_shift,
                head.logits,
                head.size == "square",
                ("sigmoid", "softmax", "raw").index(head.class_scores),
                head.gaussian,
                head.classfix,
            ),
        ]
    if isinstance(head, DistanceHead):
        if head.bins:
            sides = classes = _planar(inputs[0], 4 * head.bins + head.classes, head.rows)
        else:
            sides = _planar(inputs[0], 4, head.rows)
            classes = _planar(inputs[1], head.classes, head.rows)
        return "decode_distances", [sides, classes, Pointer(table), head.bins]
    return "decode_offsets", [_interleaved(inputs[0], 5 + head.classes, head.rows), Pointer(table)]
