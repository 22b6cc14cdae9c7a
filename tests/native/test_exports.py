"""What `convert` writes as plain ONNX, in full TensorRT with none of our plugins."""

import json

import cv2
import numpy as np
import onnx
import pytest

import darknet2trt as d2t
from darknet2trt.checks.verification.measures import distance
from darknet2trt.demo import CFG, scenes
from darknet2trt.runtime.preprocess import network_input
from tests.helpers import network, random_input
from tests.native.tool import call

pytestmark = pytest.mark.gpu

CONV = "[conv] filters=64 size=3 pad=1 activation=leaky "
# YOLOv4-tiny's block, a residual sum, and an upsampling into a join.
BLOCK = (
    f"{CONV * 2} [route] layers=-1 groups=2 group_id=1 {CONV} [route] layers=1,3 [maxpool] size=2 "
    f"stride=2 {CONV * 2} [shortcut] from=-2 activation=linear {CONV} [upsample] stride=2 "
    f"[route] layers=-1,3 {CONV}"
)
MIXED = network(BLOCK, height=32, width=32)


def layers_of(tool, plan):
    return json.loads(call(*tool.command("layers", plan)), strict=False)["Layers"]


@pytest.fixture(scope="module")
def int8(tmp_path_factory):
    folder = tmp_path_factory.mktemp("int8")
    for number, noise in enumerate(
        np.random.default_rng(0).integers(0, 256, (16, 32, 32, 3), "u1")
    ):
        cv2.imwrite(str(folder / f"{number}.png"), noise)
    d2t.convert(MIXED, folder / "x.onnx", calibrate=folder)
    return folder / "x.onnx"


def test_int8_gives_onnx_runtimes_output_with_a_dynamic_batch(tool, build, int8):
    plan, x = build(onnx.load(int8), "--fp16", "--int8"), random_input(MIXED, 3)
    assert distance(tool.run(plan, images=x)["output"], d2t.run(int8, x)["output"]) < 0.02


def test_int8_stays_int8_through_joins_pools_and_sums(tool, build, int8):
    """With a fixed batch, as TensorRT lists no types for a dynamic one."""
    layers = layers_of(tool, build(onnx.load(int8), "--fp16", "--int8", "--min-batch=3"))
    names = [layer["Name"] for layer in layers]
    is_int8 = [all("Int8" in x["Format/Datatype"] for x in layer["Outputs"]) for layer in layers]
    after_sum = next(i for i, name in enumerate(names) if "9_convolutional/Conv" in name)
    inner = is_int8[is_int8.index(True) : after_sum]
    assert all(inner) and len(inner) >= 7, list(zip(names, is_int8, strict=True))


def test_only_the_layers_that_would_overflow_are_kept_in_fp32(tool, build, tmp_path):
    model, out = network(CONV * 6, height=128, width=128), tmp_path / "x.onnx"
    for weights, factor in zip(model.weights, (1, 1, 1e3, 1e3, 1e-6, 1), strict=True):
        weights["kernel"] *= factor
    (warning,) = d2t.convert(model, out, precision="fp16").warnings
    assert warning.endswith(": 3_convolutional, 4_convolutional.")
    plan, x = build(onnx.load(out), "--fp16", "--keep-fp32"), random_input(model, 3)
    expected = d2t.run(model, x, device="cpu")["output"]
    assert distance(tool.run(plan, images=x)["output"], expected) < 0.01
    types = [layer["Weights"]["Type"] for layer in layers_of(tool, plan) if "Weights" in layer]
    assert types[1:] == ["Half", "Half", "Float", "Float", "Half"]


def test_nms_gives_the_same_boxes_as_in_onnx_runtime(tool, build, tmp_path):
    model, out = d2t.load(CFG, width=224, height=128), tmp_path / "x.onnx"
    d2t.convert(model, out, nms=True)
    pictures = (scenes.picture(seed)[0] for seed in range(3))
    x = np.stack([network_input(y, model.input_shape, model.preprocessing) for y in pictures])
    actual, expected = tool.run(build(onnx.load(out)), images=x), d2t.run(out, x)
    assert expected["num_dets"].all()
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, atol=0.01)
