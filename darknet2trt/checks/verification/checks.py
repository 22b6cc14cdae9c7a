"""The checks themselves: the quick one that ends `convert`, and the full one of `verify`."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from darknet2trt.api.detector import Detector
from darknet2trt.api.thresholds import default_threshold
from darknet2trt.backends.cpu import CpuNetwork
from darknet2trt.checks.verification.final_boxes import compare_final_boxes
from darknet2trt.checks.verification.measures import (
    TOLERANCES,
    Matching,
    Measure,
    compare_outputs,
    distance,
    match_objects,
)
from darknet2trt.cuda.driver import Gpu
from darknet2trt.engines.build import build_engine
from darknet2trt.engines.calibration import identity
from darknet2trt.engines.metadata import Engine
from darknet2trt.engines.prepare import Recipe
from darknet2trt.engines.probes import probe_inputs
from darknet2trt.errors import DeviceError, ModelError
from darknet2trt.graph import Array, Graph
from darknet2trt.graph.passes.basic import decode_heads, fold_affine
from darknet2trt.graph.passes.quantise import quantise, without_branches
from darknet2trt.layers.model import Model
from darknet2trt.runtime.loaded_engine import LoadedEngine
from darknet2trt.runtime.preprocess import network_input
from darknet2trt.runtime.session import Session

log = logging.getLogger(__name__)

_GROSS = 0.5  # Rounding alone never moves a measure this far.
_WEAKEST = 0.01  # Below this score, every box of the grid would be a candidate.


@dataclass
class Report:
    outputs: list[Measure]
    layers: list[Measure]
    """Each layer's relative distance, in the network's order."""
    objects: dict[str, Matching] = field(default_factory=dict)
    stray_share: float = 0.0

    @property
    def first_drift(self) -> Measure | None:
        return next((layer for layer in self.layers if not layer.passes), None)

    @property
    def agrees(self) -> bool:
        strays = sum(len(x.strays) for x in self.objects.values())
        total = strays + sum(x.same + x.borderline for x in self.objects.values())
        few = strays <= math.ceil(self.stray_share * total)
        return few and all(measure.passes for measure in self.outputs)


def quick_check(model: Model, engine: Engine, gpu: Gpu) -> tuple[str, ...]:
    """Compares outputs on generated pictures. A broken engine raises; a doubtful one warns."""
    failed = [x for x in _outputs(model, engine, gpu, probe_inputs(model)) if not x.passes]
    if not failed:
        return ()
    precision = engine.metadata.precision
    message = f"The {precision.upper()} engine differs from the FP32 reference: {failed[0]}."
    advice = "Use --precision fp32" if precision != "fp32" else "Try another TensorRT"
    if all(measure.value < _GROSS for measure in failed):
        return (f"{message} Check it on your own pictures with `darknet2trt verify`.",)
    raise DeviceError(
        f"{message} Nothing was written.\n  {advice}; `darknet2trt verify` on the cfg names the "
        "layer, and --no-verify writes the engine anyway."
    )


def plugin_trial(model: Model, engine: Engine, gpu: Gpu) -> None:
    """The quick check, for an engine that has an alternative: even a doubt raises."""
    if failed := [x for x in _outputs(model, engine, gpu, probe_inputs(model)) if not x.passes]:
        raise DeviceError(f"It differs from the FP32 reference: {failed[0]}.")


def full_check(
    model: Model, engine: Engine, gpu: Gpu, pictures: Sequence[tuple[str, Array]]
) -> Report:
    """On named BGR pictures, or on generated ones if there are none."""
    settings = engine.metadata.preprocessing
    inputs = [network_input(x, model.input_shape, settings) for _, x in pictures] or probe_inputs(
        model
    )
    report = Report(_outputs(model, engine, gpu, inputs), _layers(model, engine, gpu, inputs))
    # An engine with NMS inside hides its other candidates, and `_outputs` has matched its objects.
    has_candidates = model.task == "detect" and not engine.metadata.nms
    if pictures and has_candidates and all(np.isfinite(x.value) for x in report.outputs):
        report.objects = _objects(model, engine, gpu, pictures)
        report.stray_share = TOLERANCES[engine.metadata.precision].strays
    return report


def _worst(pictures: Iterable[list[Measure]]) -> list[Measure]:
    return [
        x[0]._replace(value=float(np.max([m.value for m in x])))
        for x in zip(*pictures, strict=True)
    ]


def _reference(model: Model, engine: Engine, every_layer: bool = False) -> Graph:
    """In FP32, but rounded where an INT8 engine is: generated pictures pass calibrated ranges."""
    graph, calibration = model.lower(every_layer=every_layer), engine.metadata.calibration
    if not calibration:
        return graph
    if calibration.model_sha256 != identity(model):
        raise ModelError(f"is not the model that {engine} was calibrated for.", model.name)
    return quantise(fold_affine(graph), without_branches(calibration.sites))


def _outputs(model: Model, engine: Engine, gpu: Gpu, inputs: Sequence[Array]) -> list[Measure]:
    decoded, graph = engine.metadata.decode != "none", _reference(model, engine)
    reference = CpuNetwork(decode_heads(graph) if decoded else graph)
    tolerance = TOLERANCES[engine.metadata.precision]
    with gpu:
        session = Session(LoadedEngine(engine), engine.metadata.max_batch, decoded)
        pairs = ((session.run(x[None]), reference(x[None])) for x in inputs)
        if engine.metadata.nms:
            return _worst(compare_final_boxes(*x, engine.metadata, tolerance) for x in pairs)
        return _worst(compare_outputs(*x, model.input_shape, tolerance) for x in pairs)


def _layers(model: Model, engine: Engine, gpu: Gpu, inputs: Sequence[Array]) -> list[Measure]:
    """An engine hides its inner tensors, so this builds a second one that gives them all."""
    log.info("Building an engine that shows every layer.")
    precision = engine.metadata.precision
    recipe = Recipe(precision=precision, decode="none", calibration=engine.metadata.calibration)
    every_layer_engine = build_engine(model, recipe, gpu, every_layer=True)
    reference = CpuNetwork(_reference(model, engine, every_layer=True))
    limit = TOLERANCES[precision].relative

    def compare(actual: dict[str, Array], expected: dict[str, Array]) -> list[Measure]:
        return [Measure(name, distance(actual[name], x), limit) for name, x in expected.items()]

    with gpu:
        session = Session(LoadedEngine(every_layer_engine), 1)
        return _worst(compare(session.run(x[None]), reference(x[None])) for x in inputs)


def _objects(
    model: Model, engine: Engine, gpu: Gpu, pictures: Sequence[tuple[str, Array]]
) -> dict[str, Matching]:
    """Through the whole path on both sides: preprocessing, network, decode and NMS."""
    tolerance = TOLERANCES[engine.metadata.precision]
    with Detector(model, device="cpu") as cpu, Detector(engine, device=f"cuda:{gpu.index}") as ours:
        lowered = max(default_threshold(cpu.conf) - tolerance.score, _WEAKEST)
        return {
            name: match_objects(
                {
                    side: (detect(picture), detect(picture, conf=lowered, iou=1))
                    for side, detect in (("engine", ours), ("reference", cpu))
                },
                tolerance,
            )
            for name, picture in pictures
        }
