"""What a FastReID network's weights cannot tell, from the caller, the config or the defaults."""

from dataclasses import dataclass
from typing import TypeVar

from darknet2trt.errors import Error, check_choice
from darknet2trt.formats.fastreid.config import Config
from darknet2trt.formats.fastreid.tensors import Tensors

T = TypeVar("T")

GEM_EXPONENT = "heads.pool_layer.p"
_POOLINGS = {  # Our name, then FastReID's older and newer names.
    "avg": ("avgpool", "GlobalAvgPool", "fastavg", "fastavgpool", "FastGlobalAvgPool"),
    "max": ("maxpool", "GlobalMaxPool"),
    "gem": ("gempool", "GeneralizedMeanPooling", "gemp", "gempoolP", "GeneralizedMeanPoolingP"),
    "avgmax": ("avgmaxpool", "AdaptiveAvgMaxPool"),
    "clipavg": ("clipavgpool", "ClipGlobalAvgPool"),
    "identity": (),
    "flatten": (),
}
_KINDS = {name.lower(): kind for kind, names in _POOLINGS.items() for name in (kind, *names)}
_LEARNED_GEM = ("gemp", "gempoolp", "generalizedmeanpoolingp")
_IMAGENET = {"mean": (123.675, 116.28, 103.53), "std": (58.395, 57.12, 57.375)}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The arguments of `load` that describe a FastReID network. None means not given."""

    width: int | None = None
    height: int | None = None
    pooling: str | None = None
    last_stride: int | None = None
    old_stem: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The same, all decided."""

    width: int
    height: int
    pooling: str
    last_stride: int
    old_stem: bool


def decide(given: Options, config: Config, tensors: Tensors) -> tuple[Recipe, list[str]]:
    """The recipe, and a warning about whatever in it had to be assumed."""
    size = config.get("INPUT.SIZE_TEST")
    stride = config.get("MODEL.BACKBONE.LAST_STRIDE")
    height, width = size.counts(2) if size else (None, None)
    last_stride = stride.counts(1)[0] if stride else None
    if stride and last_stride not in (1, 2):
        raise stride.error(f"must be 1 or 2, not {last_stride}.")
    if given.last_stride is not None:
        check_choice("last_stride", given.last_stride, (1, 2))

    assumed = []

    def known(name: str, value: T | None, default: T) -> T:
        if value is None:
            assumed.append(f"{name}={default}")
        return default if value is None else value

    recipe = Recipe(
        width=known("width", given.width or width, 128),
        height=known("height", given.height or height, 256),
        pooling=known("pooling", _pooling(given.pooling, config, tensors), "avg"),
        last_stride=known("last_stride", given.last_stride or last_stride, 1),
        old_stem=bool(given.old_stem),
    )
    warnings = []
    if assumed:
        stem = ", with the stem that FastReID has had since November 2020"
        warnings.append(
            f"assuming {', '.join(assumed)}{stem if given.old_stem is None else ''}. The weights "
            "cannot tell: give these options, or the config.yaml of the training run."
        )
    if given.old_stem is None and tensors.any_under("heads.bnneck"):
        warnings.append(
            "has the tensor names of a checkpoint from before September 2020, so it probably "
            "needs the older stem: give --old-stem (old_stem=True)."
        )
    return recipe, warnings


def _pooling(given: str | None, config: Config, tensors: Tensors) -> str | None:
    setting = config.get("MODEL.HEADS.POOL_LAYER")
    if given is not None:
        name = str(given).strip()
    elif setting:
        name = setting.word()
    else:
        return "gem" if GEM_EXPONENT in tensors else None
    if (kind := _KINDS.get(name.lower())) is None:
        fault = f"must be one of {', '.join(_POOLINGS)} or FastReID's names, not {name!r}."
        raise setting.error(fault) if given is None and setting else Error(f"pooling {fault}")
    if name.lower() in _LEARNED_GEM and GEM_EXPONENT not in tensors:
        raise tensors.error(
            f"lacks the tensor {GEM_EXPONENT}, which {name} pooling needs. "
            "Use pooling=gem for the fixed exponent of 3."
        )
    if kind != "gem" and GEM_EXPONENT in tensors:
        raise tensors.error(
            f"has the tensor {GEM_EXPONENT}, so it was trained with GeM pooling, not {name}. "
            "Use pooling=gem."
        )
    return kind


def pixel_statistic(which: str, config: Config, tensors: Tensors) -> tuple[float, ...]:
    """The input's `mean` or `std`. A checkpoint that stores it overrides the config."""
    if (name := f"pixel_{which}") in tensors:
        values, fault = tuple(tensors.take(name, 3).tolist()), tensors.error
    elif setting := config.get(f"MODEL.{name.upper()}"):
        values, fault = setting.numbers(3), setting.error
    else:
        return _IMAGENET[which]
    if which == "std" and min(values) <= 0:
        raise fault(f"has {min(values)} in {name}, which must be above 0.")
    return values
