"""Tensor ops: what every model lowers to, and all that a backend translates."""

from darknet2trt.graph.graph import Graph
from darknet2trt.graph.ops import Array, Shape, Value

__all__ = ["Array", "Graph", "Shape", "Value"]
