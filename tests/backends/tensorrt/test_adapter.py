"""The adapter, taken by hand through what TensorRT does to a plugin.

`other_releases` runs these tests on the bindings of full TensorRT too, and builds real engines.
"""

import gc
import weakref
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from darknet2trt.backends.cpu import CpuNetwork
from darknet2trt.backends.tensorrt import adapter, library
from darknet2trt.cuda import driver
from darknet2trt.graph.heads import with_inputs
from darknet2trt.graph.passes.basic import decode_heads
from darknet2trt.plugins import PLUGINS, Decode
from tests.backends.cases import HEADS, IMAGE, PROPOSALS, normal, with_heads

pytestmark = pytest.mark.builder

GRAPH = with_heads(HEADS)
DECODE = Decode(GRAPH.heads)
each_plugin = pytest.mark.parametrize("plugin", [DECODE, PROPOSALS], ids=lambda x: x.name)


def reloaded(plugin):
    """What an execution context holds, after the engine was written and read back."""
    chosen = library.installed()
    trt, original = chosen.trt, adapter.adapt(chosen, plugin)
    stored = [(x.name, np.array(x.data), x.type) for x in original.get_fields_to_serialize()]
    original.destroy()
    fields = trt.PluginFieldCollection([trt.PluginField(*x) for x in stored])
    creator = adapter._classes(chosen)[1](type(plugin))
    created = creator.create_plugin("layer", fields, trt.TensorRTPhase.RUNTIME)
    for _, array, _ in stored:
        array[:] = 0  # TensorRT frees the fields after the call.
    return created.clone().attach_to_context(None)


def described(shape, dtype="float32", layout="LINEAR"):
    trt = library.installed().trt
    tensor = trt.DynamicPluginTensorDesc()
    tensor.desc.dims = tensor.max = shape
    tensor.desc.type, tensor.desc.format = getattr(trt, dtype), getattr(trt.TensorFormat, layout)
    return tensor


def test_the_cases_cover_every_plugin():
    assert {type(DECODE), type(PROPOSALS)} == set(PLUGINS)


@each_plugin
def test_a_plugin_survives_serialisation(plugin):
    hosted = reloaded(plugin)
    gc.collect()
    assert hosted.plugin == plugin and hosted.plugin is not plugin
    identity = (hosted.plugin_name, hosted.plugin_version, hosted.plugin_namespace)
    assert identity == (plugin.name, "1", "")
    stored = {x.name: x.data.tobytes() for x in hosted.get_fields_to_serialize()}
    assert stored == {name: array.tobytes() for name, array in plugin.fields().items()}


@each_plugin
def test_a_creator_lists_its_fields(plugin):
    creator = adapter._classes(library.installed())[1](type(plugin))
    gc.collect()
    assert {x.name: x.type.name.lower() for x in creator.field_names} == plugin.field_types


@pytest.mark.parametrize(
    ("plugin", "shapes"), [(DECODE, [[132, 4], [132, 3]]), (PROPOSALS, [[20, 4]])]
)
def test_outputs_are_float_and_keep_the_batch(plugin, shapes, monkeypatch):
    hosted, trt = reloaded(plugin), library.installed().trt
    # Real expressions exist only inside a build; a builder made here would crash the process.
    monkeypatch.setattr(trt, "DimsExprs", lambda rank: [None] * rank)
    found = hosted.get_output_shapes([["batch", 1]], [], SimpleNamespace(constant=int))
    assert found == [["batch", *shape] for shape in shapes]
    assert hosted.get_output_data_types([trt.float16]) == [trt.float32] * len(shapes)


@each_plugin
def test_formats_and_workspace(plugin):
    hosted = reloaded(plugin)

    def takes(position, **tensor):
        return hosted.supports_format_combination(position, [described((1, 4), **tensor)] * 2, 1)

    assert takes(0) and takes(1)
    assert takes(0, dtype="float16") == (plugin is DECODE)
    assert not (takes(1, dtype="float16") or takes(0, dtype="int32") or takes(0, layout="CHW4"))
    assert hosted.get_workspace_size([described((5, 4))], []) == plugin.workspace_bytes(5)


def test_only_tensorrt_ends_an_adapter_and_that_frees_its_plugin():
    hosted = adapter.adapt(library.installed(), replace(PROPOSALS))
    shell, plugin = weakref.ref(hosted), weakref.ref(hosted.plugin)
    del hosted
    gc.collect()
    assert shell() is not None and plugin() is not None
    shell().destroy()
    assert plugin() is None


def enqueued(plugin, arrays):
    hosted, stream = reloaded(plugin), driver.Stream()
    shapes = [(len(arrays[0]), *shape) for shape in plugin.output_shapes()]
    inputs, outputs = [described(x.shape, x.dtype.name) for x in arrays], [*map(described, shapes)]
    sources = [driver.Memory.of(x) for x in arrays]
    results = [driver.Memory.of(np.full(shape, np.nan, np.float32)) for shape in shapes]
    workspace = driver.Memory(hosted.get_workspace_size(inputs, outputs))
    descriptions = [x.desc for x in inputs], [x.desc for x in outputs]
    hosted.set_tactic(0)
    hosted.on_shape_change(*descriptions)
    pointers = [x.pointer for x in sources], [x.pointer for x in results]
    hosted.enqueue(*descriptions, *pointers, workspace.pointer, stream.handle)
    pairs = zip(results, shapes, strict=True)
    return [stream.download(x.pointer, shape, np.float32) for x, shape in pairs]


def test_reloaded_plugins_compute_what_the_cpu_does(gpu):
    x = normal(2, *IMAGE)
    heads, expected = list(CpuNetwork(GRAPH)(x).values()), CpuNetwork(decode_heads(GRAPH))(x)
    for head, (place, *_) in with_inputs(GRAPH.heads, range(len(heads))):
        if getattr(head, "depth", 0):
            heads[place] = heads[place].transpose(0, 2, 3, 1)
    scores = np.random.default_rng(0).random((2, PROPOSALS.anchor_count, 2), np.float32)
    deltas = normal(2, PROPOSALS.anchor_count, 4)
    rounded = [head.astype(np.float16) for head in heads]

    with gpu:
        decoded = enqueued(DECODE, heads)
        from_half = enqueued(DECODE, rounded)
        from_rounded = enqueued(DECODE, [head.astype(np.float32) for head in rounded])
        (proposals,) = enqueued(PROPOSALS, [scores, deltas])

    for found, name in zip(decoded, ("boxes", "scores"), strict=True):
        np.testing.assert_allclose(found, expected[name], rtol=1e-4, atol=1e-4)
    for found, same in zip(from_half, from_rounded, strict=True):
        np.testing.assert_array_equal(found, same)
    reference = [PROPOSALS.reference(*image) for image in zip(scores, deltas, strict=True)]
    np.testing.assert_allclose(proposals, reference, atol=1e-5)
