"""Builds FastReID's ResNet and its head as layer records, following the tensors' names."""

from typing import Any

import numpy as np

from darknet2trt import layers
from darknet2trt.formats.fastreid.options import GEM_EXPONENT, Recipe
from darknet2trt.formats.fastreid.tensors import Tensors
from darknet2trt.graph import Array, Shape
from darknet2trt.layers.base import Weights, text
from darknet2trt.layers.embedding import TORCH_EPS

# Whether the blocks are bottlenecks, and how many each stage has.
_DEPTHS = {
    "18x": (False, (2, 2, 2, 2)),
    "34x": (False, (3, 4, 6, 3)),
    "50x": (True, (3, 4, 6, 3)),
    "101x": (True, (3, 4, 23, 3)),
}
# How many of each stage's last blocks a non-local block follows.
_NON_LOCAL = {"50x": (0, 2, 3, 0), "101x": (0, 2, 9, 0)}
_SE_REDUCTION = 16


def find_depth(tensors: Tensors) -> str:
    """The smallest ResNet with room for every block, so that any gap shows as a missing tensor."""
    blocks = tensors.matches(r"backbone\.layer([1-4])\.(\d{1,9})\.(conv3\.)?")
    if not blocks:
        raise tensors.error(
            "is not a FastReID ResNet: it has no tensor named backbone.layer1.0.conv1.weight.\n"
            "  If these are a detector's weights, give its cfg first."
        )
    bottleneck = 2 * sum(bool(match[3]) for match in blocks) > len({m.group(1, 2) for m in blocks})
    depths = [depth for depth in _DEPTHS if _DEPTHS[depth][0] == bottleneck]
    for depth in depths:
        if all(int(match[2]) < _DEPTHS[depth][1][int(match[1]) - 1] for match in blocks):
            return depth
    return depths[-1]


class ResNet:
    """`layers` and their `weights`. Distilled backbones compute the same, from the same tensors."""

    def __init__(
        self,
        tensors: Tensors,
        depth: str,
        recipe: Recipe,
        mean: tuple[float, ...],
        std: tuple[float, ...],
    ) -> None:
        self.layers: list[layers.Layer] = []
        self.weights: list[Weights] = []
        self._tensors = tensors
        self._shapes: dict[int, Shape] = {-1: (3, recipe.height, recipe.width)}
        self._squeezes = bool(tensors.matches(r"backbone\.layer.*\.se\."))

        self._add(layers.Standardize, mean=mean, std=std)
        self._conv("backbone.conv1", "backbone.bn1", 64, size=7, stride=2)
        # One cell of padding, right and below, is PyTorch's ceil mode.
        padding = 2 if recipe.old_stem else 1
        self._add(layers.MaxPool, size=3, stride_x=2, stride_y=2, padding=padding)
        self._stages(depth, recipe.last_stride)
        self._pool(recipe.pooling)
        self._neck(recipe)
        tensors.check_all_used()

    @property
    def _last(self) -> int:
        return len(self.layers) - 1

    @property
    def _channels(self) -> int:
        return self._shapes[self._last][0]

    def _add(
        self, record: type[layers.Layer], weights: Weights | None = None, **fields: Any
    ) -> None:
        index = len(self.layers)
        layer = record(origin=layers.Origin(self._tensors.file.name, None, index), **fields)
        self._shapes[index] = layer.output_shape([self._shapes[i] for i in layer.sources()])
        if min(self._shapes[index]) < 1:
            size = text(self._shapes[-1][:0:-1])
            raise self._tensors.error(f"cannot take an input as small as {size}.")
        self.layers.append(layer)
        self.weights.append(weights or {})

    def _stages(self, depth: str, last_stride: int) -> None:
        bottleneck, counts = _DEPTHS[depth]
        attends = depth in _NON_LOCAL and self._tensors.matches(r"backbone\.NL_")
        for stage, (count, stride) in enumerate(zip(counts, (1, 2, 2, last_stride), strict=True)):
            first_attended = count - (_NON_LOCAL[depth][stage] if attends else 0)
            for block in range(count):
                name = f"backbone.layer{stage + 1}.{block}"
                self._block(name, 64 << stage, stride if block == 0 else 1, bottleneck)
                if block >= first_attended:
                    self._non_local(f"backbone.NL_{stage + 1}.{block - first_attended}")

    def _block(self, name: str, width: int, stride: int, bottleneck: bool) -> None:
        skip, channels = self._last, self._channels
        if bottleneck:
            self._conv(f"{name}.conv1", f"{name}.bn1", width)
            self._conv(f"{name}.conv2", f"{name}.bn2", width, size=3, stride=stride)
            self._conv(f"{name}.conv3", f"{name}.bn3", 4 * width, activation="linear")
        else:
            self._conv(f"{name}.conv1", f"{name}.bn1", width, size=3, stride=stride)
            self._conv(f"{name}.conv2", f"{name}.bn2", width, size=3, activation="linear")
        if self._squeezes:
            self._squeeze_and_excite(f"{name}.se")
        if channels != self._channels:  # Every block with a stride also widens.
            branch, filters = self._last, self._channels
            self._add(layers.Route, layers=(skip,))
            kernel, norm = f"{name}.downsample.0", f"{name}.downsample.1"
            self._conv(kernel, norm, filters, stride=stride, activation="linear")
            skip = branch
        ibn_b = self._tensors.any_under(f"{name}.IN")
        self._add(layers.Shortcut, layers=(skip,), activation="linear" if ibn_b else "relu")
        if ibn_b:
            self._instance_norm(f"{name}.IN", None, "relu")

    def _conv(
        self,
        name: str,
        norm: str | None,
        filters: int,
        size: int = 1,
        stride: int = 1,
        activation: str = "relu",
    ) -> None:
        """A convolution without bias, then whichever normalisation has its tensors at `norm`."""
        tensors = self._tensors
        weights = {"kernel": tensors.take(f"{name}.weight", filters, self._channels, size, size)}
        ibn_a = tensors.any_under(f"{norm}.IN") or tensors.any_under(f"{norm}.BN")
        ibn_b = norm == "backbone.bn1" and bool(tensors.matches(r"backbone\.layer\d\.\d+\.IN\."))
        ibn_b &= f"{norm}.running_mean" not in tensors and f"{norm}.running_var" not in tensors
        if norm and not (ibn_a or ibn_b):
            weights |= tensors.batch_norm(norm, filters)
        self._add(
            layers.Convolutional,
            weights,
            filters=filters,
            size=size,
            stride_x=stride,
            stride_y=stride,
            padding=size // 2,
            bias=False,
            batch_normalize="gamma" in weights,
            eps=TORCH_EPS,
            activation="linear" if ibn_a or ibn_b else activation,
        )
        if ibn_a:
            self._instance_norm(f"{norm}.IN", f"{norm}.BN", activation)
        elif ibn_b:
            self._instance_norm("backbone.bn1", None, activation)

    def _instance_norm(self, name: str, other_half: str | None, activation: str) -> None:
        own = self._channels // 2 if other_half else self._channels
        weights = dict.fromkeys(("gamma", "beta", "mean", "variance"), np.zeros(0, np.float32))
        if other_half:
            weights = self._tensors.batch_norm(other_half, self._channels - own)
        for ours, theirs in (("gamma", "weight"), ("beta", "bias")):
            first = self._tensors.take(f"{name}.{theirs}", own)
            weights[ours] = np.concatenate([first, weights[ours]])
        self._add(layers.InstanceNorm, weights, channels=own, activation=activation)

    def _squeeze_and_excite(self, name: str) -> None:
        gated, channels = self._last, self._channels
        self._add(layers.AvgPool)
        self._conv(f"{name}.fc.0", None, channels // _SE_REDUCTION)
        self._conv(f"{name}.fc.2", None, channels, activation="logistic")
        self._add(layers.ScaleChannels, layer=gated)

    def _non_local(self, name: str) -> None:
        take, source, channels = self._tensors.take, self._last, self._channels
        inner = max(1, self._tensors.size(f"{name}.g.bias"))

        def joined(kind: str, *shape: int) -> Array:
            parts = (take(f"{name}.{part}.{kind}", *shape) for part in ("g", "theta", "phi"))
            return np.concatenate(list(parts))

        weights = {"bias": joined("bias", inner), "kernel": joined("weight", inner, channels, 1, 1)}
        self._add(layers.Convolutional, weights, filters=3 * inner)
        weights = self._tensors.batch_norm(f"{name}.W.1", channels)
        weights["kernel"] = take(f"{name}.W.0.weight", channels, inner, 1, 1)
        weights["bias"] = take(f"{name}.W.0.bias", channels)
        self._add(layers.NonLocal, weights, layer=source)

    def _pool(self, pooling: str) -> None:
        if pooling == "avg":
            self._add(layers.AvgPool)
        elif pooling != "gem":
            self._add(layers.GlobalPool, kind=pooling)
        elif GEM_EXPONENT not in self._tensors:
            self._add(layers.GemPool)
        elif (p := self._tensors.take(GEM_EXPONENT, 1).item()) > 0:
            self._add(layers.GemPool, p=p)
        else:
            raise self._tensors.error(f"has {GEM_EXPONENT} = {p}, which must be above 0.")

    def _neck(self, recipe: Recipe) -> None:
        tensors, norm = self._tensors, "heads.bottleneck.0"
        if tensors.any_under("heads.bnneck"):
            if tensors.any_under("heads.bottleneck"):
                raise tensors.error(
                    "has both heads.bottleneck and heads.bnneck: the reduction head of early "
                    "FastReID versions, which is not supported."
                )
            norm = "heads.bnneck"
        elif tensors.any_under(norm) and not tensors.matches(rf"{norm}\.(bias|running_)"):
            size, norm = tensors.size(f"{norm}.weight"), "heads.bottleneck.1"
            filters = size // self._channels
            if f"{norm}.weight" in tensors:
                filters = tensors.size(f"{norm}.weight")
            self._check_features(size // max(1, filters), recipe)
            self._conv("heads.bottleneck.0", None, max(1, filters), activation="linear")
        if not tensors.any_under(norm):
            self._add(layers.Embedding, batch_normalize=False)
            return
        if norm != "heads.bottleneck.1":
            self._check_features(tensors.size(f"{norm}.weight"), recipe)
        self._add(layers.Embedding, tensors.batch_norm(norm, self._channels))

    def _check_features(self, expected: int, recipe: Recipe) -> None:
        """A neck behind `flatten` fits one input size only, so options can cause this fault."""
        channels = self._shapes[self._last - 1][0]
        if expected != self._channels and expected and expected % channels == 0:
            fix = "pooling=flatten and the size and last stride that it was trained with"
            raise self._tensors.error(
                f"has a neck for {expected} features, but pooling={recipe.pooling} at "
                f"{recipe.width}x{recipe.height} gives {self._channels}. "
                f"Use {'another pooling' if expected == channels else fix}."
            )
