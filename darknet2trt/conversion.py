"""`convert`: a model to an engine, or to another format."""

import json
import logging
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from darknet2trt import devices
from darknet2trt.engines.build import build_engine
from darknet2trt.engines.metadata import ENGINE_SUFFIXES, file_hash, write_engine
from darknet2trt.engines.prepare import Recipe, prepare
from darknet2trt.errors import Cancelled, Error, check_choice
from darknet2trt.files import StrPath, check_writable, write_together
from darknet2trt.formats.modelfile import FileLike
from darknet2trt.formats.tkdnn import write_tkdnn
from darknet2trt.model import Model
from darknet2trt.predictor import open_network

log = logging.getLogger(__name__)

Progress = Callable[[str, float], bool | None]


@dataclass(frozen=True)
class Conversion:
    files: tuple[Path, ...]
    """What was written."""
    metadata: dict[str, Any]
    """For an engine, the content of its `.json`."""
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class _Job:
    model: Model
    out: Path
    recipe: Recipe
    device: str
    verify: bool
    progress: Progress | None
    deadline: float | None

    def reach(self, stage: str, fraction: float) -> None:
        """Reports progress. This is where a conversion is stopped."""
        if self.deadline is not None and time.monotonic() >= self.deadline:
            raise Cancelled(f"Converting {self.model.name} ran out of time while {stage}.")
        if self.progress and self.progress(stage, fraction) is False:
            raise Cancelled(f"Converting {self.model.name} was cancelled while {stage}.")


def convert(
    model: Model | FileLike,
    out: StrPath,
    *,
    precision: str | None = None,
    batch: int = 1,
    decode: str = "plugin",
    format: str | None = None,
    device: str = "auto",
    verify: bool = True,
    progress: Progress | None = None,
    timeout: float | None = None,
) -> Conversion:
    """Writes `model` to `out`, whole or not at all.

    Args:
        precision: `"fp16"`, the default for engines, or `"fp32"`, the default for ONNX.
        batch: The engine takes any batch up to this.
        decode: `"plugin"`, `"layers"` or `"none"`. ONNX has no plugins, and uses layers.
        format: `"engine"`, `"onnx"` or `"tkdnn"`. The default comes from the suffix of `out`.
        device: The GPU to build for. Without one, TensorRT-RTX builds for every recent RTX card.
        verify: On a GPU, whether to check the engine against the FP32 reference first.
        progress: Is called with a stage's name and the fraction done; returning False cancels.
        timeout: Seconds after which to stop, at the next report of progress.

    Raises:
        Cancelled: If `progress` or `timeout` stopped it.
    """
    deadline = None if timeout is None else time.monotonic() + timeout
    path = Path(out)
    format = format or _format_of(path)
    check_choice("format", format, _WRITERS)
    default = "fp16" if format == "engine" else "fp32"
    recipe = Recipe(precision=precision or default, decode=decode, batch=batch)
    source = open_network(model)
    if not isinstance(source, Model):
        raise Error(f"{source} is an engine already. Convert {source.metadata.source_arguments()}.")
    if path.resolve() in source.files.values():
        raise Error(f"{path} is one of the model's own files. Choose another name.")

    job = _Job(source, path, recipe, device, verify, progress, deadline)
    job.reach("preparing", 0.0)
    result = _WRITERS[format](job)
    for warning in result.warnings:
        log.warning("%s", warning)
    if progress:
        progress("done", 1.0)
    return replace(result, warnings=source.warnings + result.warnings)


def _format_of(path: Path) -> str:
    if path.suffix.lower() in ENGINE_SUFFIXES:
        return "engine"
    if path.suffix.lower() == ".onnx":
        return "onnx"
    raise Error(
        f"Cannot tell a format from the name {path}. End it in .engine or .onnx, or give --format."
    )


def _engine(job: _Job) -> Conversion:
    check_writable(job.out)
    gpu = devices.select(job.device, otherwise="")
    engine = build_engine(
        job.model, job.recipe, gpu, lambda done: job.reach("building", 0.1 + 0.7 * done)
    )
    warnings = engine.metadata.warnings
    if gpu and job.verify:
        from darknet2trt.verification.checks import quick_check

        job.reach("verifying", 0.8)
        warnings += quick_check(job.model, engine, gpu)
    files = job.model.files.items()
    sources = {role: {"path": str(p), "sha256": file_hash(p)} for role, p in files if p.exists()}
    metadata = replace(
        engine.metadata, sources=sources, load_options=dict(job.model.options), warnings=warnings
    )
    job.reach("writing", 0.95)
    written = write_engine(replace(engine, metadata=metadata), job.out)
    return Conversion(tuple(written), json.loads(json.dumps(metadata.to_json())), warnings)


def _onnx(job: _Job) -> Conversion:
    from darknet2trt.backends.onnx import to_onnx

    model = job.model
    recipe = replace(job.recipe, decode="none" if job.recipe.decode == "none" else "layers")
    prepared = prepare(model, recipe)
    metadata = {
        "task": model.task,
        "names": model.names and list(model.names),
        "preprocessing": asdict(model.preprocessing),
        "suppression": asdict(model.suppression),
        "precision": recipe.precision,
        "decode": recipe.decode,
    }
    proto = to_onnx(prepared.graph, {key: json.dumps(value) for key, value in metadata.items()})
    job.reach("writing", 0.9)
    write_together({job.out: proto.SerializeToString()})
    return Conversion((job.out,), metadata, prepared.warnings)


def _tkdnn(job: _Job) -> Conversion:
    return Conversion(tuple(write_tkdnn(job.model, job.out)), {}, ())


_WRITERS: dict[str, Callable[[_Job], Conversion]] = {
    "engine": _engine,
    "onnx": _onnx,
    "tkdnn": _tkdnn,
}
