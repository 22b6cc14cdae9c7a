"""Plugins: plain classes over the kernels in `plugins/*.cu`. They import no TensorRT.

`backends.tensorrt.adapter` makes any of them a layer inside an engine. Where TensorRT hosts no
plugins, the runtime calls the same `launch` directly behind the engine.
"""

from darknet2trt.plugins.base import DeviceTensor, Plugin
from darknet2trt.plugins.decode import Decode
from darknet2trt.plugins.proposals import ProposalLayer

PLUGINS: tuple[type[Plugin], ...] = (Decode, ProposalLayer)

__all__ = ["PLUGINS", "Decode", "DeviceTensor", "Plugin", "ProposalLayer"]
