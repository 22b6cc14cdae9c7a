"""`darknet2trt convert`."""

from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from darknet2trt.cli.console import count, progress
from darknet2trt.cli.options import Inputs, Precision, chosen, takes_model

if TYPE_CHECKING:
    from darknet2trt.conversion import Conversion


class DecodeMode(str, Enum):
    plugin = "plugin"
    layers = "layers"
    none = "none"


class Format(str, Enum):
    engine = "engine"
    onnx = "onnx"
    tkdnn = "tkdnn"


@takes_model("MODEL [WEIGHTS]")
def convert(
    inputs: Inputs,
    out: Annotated[Path, typer.Option("--out", "-o", help="x.engine, x.onnx or a folder.")],
    precision: Annotated[
        Precision | None,
        typer.Option(case_sensitive=False, help="Default: fp16 for engines, fp32 for ONNX."),
    ] = None,
    batch: Annotated[int, typer.Option(min=1, help="The engine takes any batch up to this.")] = 1,
    decode: Annotated[
        DecodeMode, typer.Option(help="`layers` and `none` make engines that need nothing of ours.")
    ] = DecodeMode.plugin,
    format: Annotated[
        Format | None, typer.Option(help="Default: from the suffix of --out.")
    ] = None,
    device: Annotated[
        str, typer.Option(metavar="auto|cpu|cuda:N", help="The GPU to build for.")
    ] = "auto",
    verify: Annotated[
        bool, typer.Option(help="On a GPU, check the engine before writing it.")
    ] = True,
) -> None:
    """Convert a model to a TensorRT engine, or to another format."""
    from darknet2trt import conversion

    if inputs.rest and inputs.load_options["weights"] is None:  # WEIGHTS of any name, or a folder
        options = inputs.load_options | {"weights": inputs.rest[0]}
        inputs = replace(inputs, load_options=options, rest=inputs.rest[1:])
    inputs.nothing_else()
    model = inputs.load()
    with progress() as report:
        result = conversion.convert(
            model,
            out,
            precision=chosen(precision),
            batch=batch,
            decode=decode.value,
            format=chosen(format),
            device=device,
            verify=verify,
            progress=lambda stage, fraction: report(stage, fraction, 1),
        )
    print(describe(result, out))


def describe(result: "Conversion", out: Path) -> str:
    from darknet2trt.backends.tensorrt.library import title

    size = f"{sum(path.stat().st_size for path in result.files) / 1e6:.1f} MB"
    info = result.metadata
    if "plan_sha256" not in info:
        return f"Wrote {out} ({count(len(result.files), 'file')}, {size})."
    _, height, width = info["input_shape"]
    lines = [
        f"Wrote {out} and {out.name}.json ({size}).",
        f"  Network:  {info['name']}, {width}x{height}, {info['precision'].upper()}, "
        f"batch up to {info['max_batch']}",
        f"  Built by: {title(info['tensorrt_package'], info['tensorrt_version'])}",
        f"  For GPUs: {info['gpu'] or 'RTX cards'} ({', '.join(info['architectures'])})",
    ]
    if info["task"] == "detect":
        places = {
            "in engine as plugin": "inside the engine, as a plugin",
            "in engine as layers": "inside the engine, as ordinary layers",
            "behind engine": "plugin kernels that darknet2trt runs behind the engine",
        }
        raw = info["decode"] == "none"
        lines.append(f"  Decode:   {'none: raw heads' if raw else places[info['decode_runs']]}")
    return "\n".join(lines)
