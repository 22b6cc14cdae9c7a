"""The table of passes: which rewrites a graph gets, in what order, and why."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from darknet2trt.engines.overflow import overflowing_layers
from darknet2trt.engines.probes import probe_inputs
from darknet2trt.graph import Graph
from darknet2trt.graph.passes import (
    basic,
    full_fp32,
    joins,
    layouts,
    matmul,
    precision,
    quantise,
    races,
    routes,
    stems,
)
from darknet2trt.layers.model import Model

TRAITS = {
    "fp32": "The precision is FP32.",
    "fp16": "The precision is FP16.",
    "half": "The precision is FP16 or INT8, whose other layers are in FP16.",
    "int8": "There is a calibration. Its steps fit the plain tensors, so few rewrites are allowed.",
    "decode_kernels": "Our kernels decode the heads, so only we read the outputs.",
    "decode_layers": "Ordinary layers decode the heads.",
    "raw_heads": "The caller asked for the heads undecoded.",
    "assembled": "Our assembler takes it, so it need not suit TensorRT 8's ONNX parser.",
    "rtx": "TensorRT-RTX builds it.",
    "turing": "It is built for sm_75.",
    "ampere": "It is built for one GPU, of sm_80 or later.",
    "cached": "It goes only into our cache, so no other program will run its plan.",
    "private_layouts": "Only our kernels touch the input and outputs, in a layout that we choose.",
    "every_layer": "Each layer's tensor is an output, so no layer may be rewritten away.",
}
"""What can be true of a build. A row of `PASSES` names those that it needs or cannot bear."""


@dataclass
class PassContext:
    """What some passes need besides the graph, and what they have to report."""

    model: Model
    roundings: Mapping[str, quantise.Rounding]
    overflowing: list[str] = field(default_factory=list)


class Pass(NamedTuple):
    name: str
    rewrite: Callable[[Graph, PassContext], Graph]
    why_here: str
    needs: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()

    def applies(self, traits: set[str]) -> bool:
        return traits.issuperset(self.needs) and traits.isdisjoint(self.unless)


def _plain(rewrite: Callable[[Graph], Graph]) -> Callable[[Graph, PassContext], Graph]:
    return lambda graph, context: rewrite(graph)


def _keep_overflowing_in_fp32(graph: Graph, context: PassContext) -> Graph:
    context.overflowing = overflowing_layers(graph, probe_inputs(context.model))
    return replace(graph, fp32_layers=graph.fp32_layers | set(context.overflowing))


def _quantise(graph: Graph, context: PassContext) -> Graph:
    return quantise.quantise(graph, quantise.without_branches(context.roundings))


PASSES = (
    Pass(
        "fold_affine",
        _plain(basic.fold_affine),
        "First, so that every later pass sees the weights and tensors that the engine will have.",
    ),
    Pass(
        "keep_overflowing_in_fp32",
        _keep_overflowing_in_fp32,
        "Before INT8, the layouts and FP16, which all leave the layers that it finds alone.",
        needs=("half",),
    ),
    Pass(
        "quantise",
        _quantise,
        "Before any change of structure, as a calibration names places in the folded graph.",
        needs=("int8",),
    ),
    Pass(
        "round_branches",
        lambda graph, context: quantise.round_branches(graph, context.roundings),
        "Straight after quantise, for the same reason.",
        needs=("int8",),
        unless=("assembled",),
    ),
    Pass(
        "sigmoid_into_heads",
        _plain(basic.sigmoid_into_heads),
        "Before channels_last_heads, which needs a convolution directly in front of the head.",
        unless=("raw_heads",),
    ),
    Pass(
        "pack_input",
        _plain(layouts.pack_input),
        "Before FP16, which would put a cast between the input and the first convolution.",
        needs=("rtx", "half", "decode_kernels", "private_layouts"),
        unless=("int8", "every_layer"),
    ),
    Pass(
        "detach_stem",
        _plain(stems.detach_stem),
        "After pack_input, whose layout it reads, and before any pass rewrites its joins or pools.",
        needs=("cached", "ampere"),
    ),
    Pass(
        "pool_before_joining",
        _plain(routes.pool_before_joining),
        "Before round_before_copies and FP16, which would put ops between the join and the pool.",
        needs=("half",),
        unless=("rtx", "every_layer"),
    ),
    Pass(
        "round_before_copies",
        _plain(quantise.round_before_copies),
        "After quantise, whose roundings it moves, and before casts can stand in their way.",
        needs=("int8",),
        unless=("every_layer",),
    ),
    Pass(
        "round_before_leaky",
        _plain(quantise.round_before_leaky),
        "After round_before_copies, which may bring a rounding up to the activation.",
        needs=("int8",),
        unless=("every_layer",),
    ),
    Pass(
        "clamp_after_upsampling",
        _plain(quantise.clamp_after_upsampling),
        "After round_before_copies, which may bring a rounding up to the upsampling.",
        needs=("int8",),
        unless=("assembled",),
    ),
    Pass(
        "round_in_fp32",
        _plain(quantise.round_in_fp32),
        "After the last rounding is placed, and before FP16, which then leaves those layers alone.",
        needs=("int8",),
        unless=("assembled",),
    ),
    Pass(
        "chain_pools",
        _plain(routes.chain_pools),
        "Before FP16, whose casts could hide that several pools read one tensor.",
        unless=("int8", "every_layer"),
    ),
    Pass(
        "join_pools_at_once",
        _plain(routes.join_pools_at_once),
        "After chain_pools, so that the kernel that joins reads no tensor besides its parts.",
        needs=("rtx", "half"),
        unless=("int8", "every_layer"),
    ),
    Pass(
        "pool_while_joining",
        _plain(routes.pool_while_joining),
        "Before unfuse_fresh_operands, which must see the elementwise ops that it adds.",
        needs=("rtx", "half"),
        unless=("int8", "every_layer"),
    ),
    Pass(
        "merge_siblings",
        _plain(joins.merge_siblings),
        "Before convolve_unsliced, which may spare the slices that it adds.",
        needs=("rtx", "half"),
        unless=("int8", "every_layer"),
    ),
    Pass(
        "convolve_unsliced",
        _plain(joins.convolve_unsliced),
        "After detach_stem, whose kernels read a slice where it lies.",
        needs=("rtx", "half"),
        unless=("int8", "every_layer"),
    ),
    Pass(
        "join_by_convolving",
        _plain(joins.join_by_convolving),
        "After merge_siblings, which tells activations apart by name alone.",
        needs=("rtx", "half"),
        unless=("int8", "every_layer"),
    ),
    Pass(
        "keep_convolutions",
        _plain(layouts.keep_convolutions),
        "After merge_siblings, which makes convolutions wider.",
        needs=("rtx", "half"),
        unless=("int8", "every_layer"),
    ),
    Pass(
        "channels_last_heads",
        _plain(layouts.channels_last_heads),
        "After sigmoid_into_heads, which may uncover the convolution that it pads.",
        needs=("rtx", "half", "decode_kernels", "private_layouts"),
        unless=("int8", "every_layer"),
    ),
    Pass(
        "decode_heads",
        _plain(basic.decode_heads),
        "After all that changes a head, and before FP16, as it marks its own ops as FP32.",
        needs=("decode_layers",),
    ),
    Pass(
        "unfuse_fresh_operands",
        _plain(races.unfuse_fresh_operands),
        "After every pass that adds a sum. A later one must use `races.unfused` itself.",
        needs=("rtx",),
        unless=("int8",),
    ),
    Pass(
        "to_half",
        _plain(precision.to_half),
        "After the changes of structure, so that none of them has to look through a cast.",
        needs=("half",),
    ),
    Pass(
        "widen_activations",
        _plain(precision.widen_activations),
        "After to_half, which would undo it, and while each activation is still one op.",
        needs=("rtx", "fp16"),
    ),
    Pass(
        "expand",
        _plain(basic.expand),
        "After every pass that matches a whole activation. Backends know only what it leaves.",
    ),
    Pass(
        "matmul_as_sums",
        _plain(matmul.matmul_as_sums),
        "After to_half, as it takes only FP32 products; before keep_full_precision splits them.",
        needs=("rtx", "turing"),
    ),
    Pass(
        "keep_full_precision",
        _plain(full_fp32.keep_full_precision),
        "After expand, which uncovers the tanh inside an activation.",
        needs=("rtx", "fp32"),
    ),
    Pass(
        "float_outputs",
        _plain(precision.float_outputs),
        "Last, when each output's type is known. Our decode kernels read FP16 themselves.",
        unless=("decode_kernels",),
    ),
)

OPTIONAL_PASSES = tuple(row.name for row in PASSES if row.name != "expand")
"""Those that can be switched off. Without `expand`, no backend could translate the graph."""
