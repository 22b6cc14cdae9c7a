"""A whole Darknet cfg as a model without weights."""

from pathlib import Path

from darknet2trt.formats.cfg import Section
from darknet2trt.formats.darknet.sections import read_layer
from darknet2trt.graph import Shape
from darknet2trt.layers import HeadLayer, Layer, Yolo
from darknet2trt.limits import Limits
from darknet2trt.model import Model
from darknet2trt.settings import Preprocessing, Suppression


def read_network(
    sections: list[Section], width: int | None, height: int | None, limits: Limits
) -> Model:
    net, *rest = sections
    layers = tuple(map(read_layer, rest))
    shape = input_shape(net, width, height)
    return Model(
        name=Path(net.origin.file).stem,
        input_shape=shape,
        layers=layers,
        preprocessing=Preprocessing(
            order="gray" if shape[0] == 1 else "rgb",
            fit="letterbox" if net.flag("letter_box") else "stretch",
        ),
        suppression=_suppression(layers),
        warnings=tuple(net.warnings),
        limits=limits,
    )


def input_shape(net: Section, width: int | None, height: int | None) -> Shape:
    return (net.count("channels"), height or net.count("height"), width or net.count("width"))


def _suppression(layers: tuple[Layer, ...]) -> Suppression:
    """Darknet takes the kind of NMS from the last head. Its `greedynms` is DIoU too."""
    last = next((layer for layer in reversed(layers) if isinstance(layer, HeadLayer)), None)
    if not isinstance(last, Yolo) or last.nms_kind == "default":
        return Suppression()
    return Suppression(distance_exponent=last.beta_nms if last.nms_kind == "diounms" else 0.6)
