"""The layout in which an engine with a private input takes its pictures."""

from dataclasses import dataclass

import numpy as np

from darknet2trt.graph.ops import Array, Shape


@dataclass(frozen=True)
class Packing:
    """FP16, channels last. Each pixel is padded to `depth` channels, and each square of
    `block` x `block` pixels becomes one position, its pixels in row order."""

    depth: int
    block: int = 1

    def shape(self, image: Shape) -> Shape:
        _, height, width = image
        return (height // self.block, width // self.block, self.block**2 * self.depth)

    def pack(self, batch: Array) -> Array:
        count, channels, height, width = batch.shape
        padded = np.pad(
            batch.astype(np.float16), ((0, 0), (0, self.depth - channels), (0, 0), (0, 0))
        )
        b = self.block
        squares = padded.reshape(count, self.depth, height // b, b, width // b, b)
        return squares.transpose(0, 2, 4, 3, 5, 1).reshape(count, *self.shape(batch.shape[1:]))
