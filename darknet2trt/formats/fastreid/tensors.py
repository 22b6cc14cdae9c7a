"""A checkpoint's tensors by name, checked as the network takes them."""

import math
import re

import numpy as np

from darknet2trt.errors import ModelError
from darknet2trt.formats.modelfile import ModelFile
from darknet2trt.graph import Array
from darknet2trt.layers.base import text

_NORM = {"gamma": "weight", "beta": "bias", "mean": "running_mean", "variance": "running_var"}
_TRAINING_ONLY = re.compile(r".*\.num_batches_tracked|heads\.(weight|classifier\..*|cls_layer\..*)")


def is_needed(name: str) -> bool:
    return not _TRAINING_ONLY.fullmatch(name)


class Tensors:
    """The arrays of a `.wts` are flat; those of a `.pth` have their shapes."""

    def __init__(self, file: ModelFile, arrays: dict[str, Array]) -> None:
        self.file = file
        self._arrays = arrays
        self._unused = dict.fromkeys(arrays)

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def any_under(self, prefix: str) -> bool:
        return any(name.startswith(prefix + ".") for name in self._arrays)

    def matches(self, pattern: str) -> list[re.Match[str]]:
        return [match for name in self._arrays if (match := re.match(pattern, name))]

    def size(self, name: str) -> int:
        if name not in self._arrays:
            raise self.error(f"lacks the tensor {name}. Export the whole model again.")
        return self._arrays[name].size

    def take(self, name: str, *shape: int) -> Array:
        size, array = self.size(name), self._arrays[name]
        sides = [[n for n in each if n != 1] for each in (array.shape, shape)]
        if size != math.prod(shape) or (array.ndim > 1 and sides[0] != sides[1]):
            raise self.error(
                f"has {text(array.shape) or 1} values in {name}, where FastReID's ResNet has "
                f"{text(shape)}."
            )
        if not np.isfinite(array).all():
            raise self.error(f"has NaN or infinity in {name}. Use an earlier checkpoint.")
        if name.endswith("running_var") and (array < 0).any():
            raise self.error(f"has a negative variance in {name}, so it is damaged.")
        self._unused.pop(name, None)
        return array.reshape(shape)

    def batch_norm(self, prefix: str, channels: int) -> dict[str, Array]:
        return {ours: self.take(f"{prefix}.{theirs}", channels) for ours, theirs in _NORM.items()}

    def check_all_used(self) -> None:
        if self._unused:
            names = [name[:100] for name in self._unused]
            more = f" and {len(names) - 5} more" if len(names) > 5 else ""
            raise self.error(
                f"has tensors that FastReID's ResNet does not: {', '.join(names[:5])}{more}. "
                "Only its ResNet backbones with the embedding head are supported."
            )

    def error(self, message: str) -> ModelError:
        return self.file.error(message)
