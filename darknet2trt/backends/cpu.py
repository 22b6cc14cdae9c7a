"""Runs a graph on the CPU with ONNX Runtime: the fallback, and the reference for engines."""

import os
from pathlib import Path

from darknet2trt.backends import INPUT
from darknet2trt.errors import ModelError
from darknet2trt.graph import Array, Graph
from darknet2trt.graph.passes.basic import primitive


class CpuNetwork:
    """Call it with an NCHW float32 batch, from any thread."""

    def __init__(self, graph: Graph, profile: Path | None = None) -> None:
        """`profile` is a folder for ONNX Runtime's timings."""
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Else it reports its use to its maker.
        import onnxruntime

        from darknet2trt.backends.onnx import to_onnx

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # Failures arrive as exceptions.
        # Idle threads that spin would starve the video decoder beside them.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Its own INT8 kernels overflow on CPUs without VNNI, and round more than Q/DQ says.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        if profile:
            options.enable_profiling, options.profile_file_prefix = True, str(profile / "profile")
        model = to_onnx(primitive(graph)).SerializeToString()
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._names = list(graph.outputs)

    def __call__(self, batch: Array) -> dict[str, Array]:
        try:
            outputs = self._session.run(self._names, {INPUT: batch})
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise ModelError(f"ONNX Runtime cannot run the network: {error}") from error
        return dict(zip(self._names, outputs, strict=True))

    def end_profile(self) -> Path:
        return Path(self._session.end_profiling())
