"""The native library's host code, compiled as for a Jetson Nano, against its twins in Python.

It runs under the address and undefined-behaviour sanitizers. Run it with `make test-native`.
"""

import json
import os
from dataclasses import replace

import cv2
import numpy as np
import pytest

import darknet2trt as d2t
from darknet2trt.conversion.exports import cpp
from darknet2trt.engines.prepare import Recipe, prepare
from darknet2trt.graph.nms import FinalBoxes
from darknet2trt.plugins import Decode, ProposalLayer
from darknet2trt.runtime.preprocess import place
from tests.backends.cases import HEADS, PROPOSALS
from tests.helpers import LAYER_GOLDENS, ROOT
from tests.native.tool import call, cmake

FLOAT32, FLOAT16, HWC8 = range(3)
FIELD_TYPES = ["int8", "int32", "int64", "float32", "float64"]
NMS = cpp.NMS_PLUGIN
YOLO = HEADS["yolo"][0]


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """Gives probe.cpp's reply to each command: a list of numbers, or an error's message."""
    if not (nvcc := os.environ.get("DARKNET2TRT_NVCC")):
        pytest.skip("needs the nvcc of CUDA 12 or older: run `make test-native`")
    folder = tmp_path_factory.mktemp("probe")
    options = [f"-DCMAKE_CUDA_COMPILER={nvcc}", "-DCMAKE_CUDA_ARCHITECTURES=53-real"]
    options += ["-DCMAKE_CUDA_FLAGS=-Wno-deprecated-gpu-targets", "-DCMAKE_BUILD_TYPE=None"]
    cmake(ROOT / "tests/native", folder, *options)
    checks = {"ASAN_OPTIONS": "detect_leaks=0", "UBSAN_OPTIONS": "halt_on_error=1"}

    def ask(*commands):
        text = call(folder / "probe", input="\n".join(commands), env=checks, errors="replace")
        return [
            line[6:] if line.startswith("error ") else [float(x) for x in line.split()]
            for line in text.split("\n")[:-1]
        ]

    return ask


def given(fields):
    arrays = {name: np.asarray(values) for name, values in fields.items()}
    return [
        f"field {name} {FIELD_TYPES.index(x.dtype.name)} {x.tobytes().hex()}"
        for name, x in arrays.items()
    ]


def inputs(*shapes, format=FLOAT32):
    return [f"input {format} {' '.join(map(str, shape))}" for shape in shapes]


def made(plugin):
    return [*given(plugin.fields()), f"make {plugin.name}"]


def heads(text):
    return {"heads": np.frombuffer(text.encode(), np.int8)}


def changed_head(**changes):
    return heads(json.dumps([YOLO.to_json() | changes]))


def first_error(replies):
    return next((reply for reply in replies if isinstance(reply, str)), None)


@pytest.mark.parametrize("names", [*([name] for name in HEADS), list(HEADS)], ids=" ".join)
def test_decode_takes_the_python_plugins_fields(ask, names):
    plugin = Decode(tuple(HEADS[name][0] for name in names))
    shapes = [shape for name in names for shape in HEADS[name][1]]
    replies = ask(*made(plugin), *inputs(*shapes), "check", "output 0", "output 1")
    assert first_error(replies) is None
    assert replies[-2:] == [[0, *shape] for shape in plugin.output_shapes()]


@pytest.mark.parametrize(
    ("names", "formats", "expected"),
    [
        (["yolo", "region"], [FLOAT16, FLOAT32], [1, 1]),
        (["yolo", "region"], [HWC8, HWC8], [1, 1]),
        (["yolo", "region"], [HWC8, FLOAT16], [1, 0]),
        (["yolo", "region"], [FLOAT16, HWC8], [1, 0]),
        (["yolo", "detect_v8"], [HWC8, FLOAT16], [0, 0]),
        (["channels last"], [HWC8], [0]),
    ],
)
def test_decode_reads_hwc8_only_if_every_head_can(ask, names, formats, expected):
    plugin = Decode(tuple(HEADS[name][0] for name in names))
    tensors = [inputs(HEADS[x][1][0], format=y)[0] for x, y in zip(names, formats, strict=True)]
    assert ask(*made(plugin), *tensors, "reads")[-1] == expected


@pytest.mark.parametrize(
    "layer", [PROPOSALS, ProposalLayer(image_size=(3, 50, 70), ratios=(0.0625, 1, 2))], ids=str
)
def test_proposals_have_the_python_plugins_anchors_and_workspace(ask, layer):
    shapes = inputs((layer.anchor_count, 2, 1), (layer.anchor_count, 4))
    replies = ask(*made(layer), *shapes, "check", "output 0", "workspace 5", "anchors")
    assert first_error(replies) is None
    output, (workspace,), anchors = replies[-3:]
    assert output == [0, *layer.output_shapes()[0]]
    assert 0 <= workspace - layer.workspace_bytes(5) < 3 * 256  # Its three parts are aligned.
    np.testing.assert_array_equal(np.float32(anchors), layer.anchors.ravel())


def test_proposals_have_the_python_plugins_defaults(ask):
    shapes = inputs((261888, 2), (261888, 4))
    questions = [*shapes, "check", "output 0", "workspace 1"]
    defaults = ask(f"make {ProposalLayer.name}", *questions)
    assert first_error(defaults) is None
    assert defaults[-2:] == ask(*made(ProposalLayer()), *questions)[-2:]


def test_proposals_take_fp16_and_have_room_to_widen_it(ask):
    fields = {"image_size": [3, 128, 128], "strides": [4], "scales": [32.0]}
    start = [*given(fields), f"make {ProposalLayer.name}"]
    (*_, reads, (full,)), (*_, reads_half, (half,)) = (
        ask(*start, *inputs((3072, 2), (3072, 4), format=x), "reads", "workspace 2")
        for x in (FLOAT32, FLOAT16)
    )
    assert reads == reads_half == [1, 1] and half - full == 2 * 3072 * (2 + 4) * 4


def test_nms_has_the_usual_outputs_and_room_to_widen_fp16(ask):
    start = [*given({"max_detections": 7}), f"make {NMS}"]
    assert ask(*start, *(f"output {i}" for i in range(4)))[2:] == [
        [1, 1],
        [0, 7, 4],
        [0, 7],
        [1, 7],
    ]
    (full,), (half,) = (
        ask(*start, *inputs((64, 4), (64, 3), format=x), "workspace 2")[-1]
        for x in (FLOAT32, FLOAT16)
    )
    assert half - full == 2 * 64 * (4 + 3) * 4


@pytest.mark.parametrize(("fp32_only", "expected"), [(0, [1, 1, 0]), (1, [0, 0, 0])])
def test_which_inputs_of_nms_may_be_fp16(ask, fp32_only, expected):
    shapes = inputs((9, 4), (9, 3), (2,), format=FLOAT16)
    assert ask(*given({"fp32_only": fp32_only}), f"make {NMS}", *shapes, "reads")[-1] == expected


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        (Decode.name, {}, "The field heads is missing"),
        (Decode.name, {"heads": [1.0]}, "heads must be text"),
        (Decode.name, heads("[]"), "heads is empty"),
        (Decode.name, heads("{}"), "must be a list"),
        (Decode.name, heads("[{"), "damaged or cut short, near byte 2"),
        (Decode.name, heads("[" * 100_000), "nested too deeply"),
        (Decode.name, heads('[{"kind": "anchor"}]'), "has no member"),
        (Decode.name, changed_head(kind="cell"), "one of anchor, distance, offset, not cell"),
        (Decode.name, changed_head(classes=0), "classes must be a whole number from 1"),
        (Decode.name, changed_head(grid=[-3, -4]), "grid must be a whole number from 1"),
        (Decode.name, changed_head(grid=[60000, 60000]), "number of boxes must be"),
        (Decode.name, changed_head(anchors=[[1, 2, 3]]), "anchors needs 2 numbers, not 3"),
        (Decode.name, changed_head(depth=8), "depth must be 0 or at least 16"),
        (Decode.name, Decode((YOLO, replace(YOLO, classes=4))).fields(), "3 classes, and another"),
        (NMS, {"iou": 0.5}, "no field iou, only class_agnostic, "),
        (NMS, {"score_threshold": np.nan}, "score_threshold must be from 0 to 1"),
        (NMS, {"max_detections": 0}, "max_detections must be a whole number from 1"),
        (NMS, {"max_detections": [1, 2]}, "max_detections must be one number, not 2"),
        (NMS, {"max_candidates": np.int8([1])}, "max_candidates must be numbers"),
        (NMS, {"image_size": [416, 416]}, "channels, height and width"),
        (ProposalLayer.name, {"keep_topk": 10**12}, "keep_topk must be a whole number from 1"),
        (ProposalLayer.name, {"iou_threshold": 0.0}, "iou_threshold must be above 0"),
        (ProposalLayer.name, {"ratios": np.float32([])}, "ratios has no values"),
        (ProposalLayer.name, {"ratios": [np.inf]}, "ratios must be positive"),
        (ProposalLayer.name, {"scales": [8.0]}, "1 scales for 5 strides"),
        (ProposalLayer.name, {"image_size": [3, 10**9, 10**9]}, "number of anchors must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_field_is_named(ask, name, fields, message):
    assert message in first_error(ask(*given(fields), f"make {name}"))


@pytest.mark.parametrize(
    ("start", "shapes", "message"),
    [
        (made(Decode((YOLO,))), [], "need 1 inputs, not 0"),
        (made(Decode((YOLO,))), [(255, 3, 4)], "must be (N, 16, 3, 4), not (N, 255, 3, 4)"),
        ([f"make {NMS}"], [(9, 4), (8, 3)], "not (N, 9, 4) and (N, 8, 3)"),
        ([f"make {NMS}"], [(9, 4), (9, 3), (4,)], "sizes must be (N, 2)"),
        (made(PROPOSALS), [(100, 2), (100, 4)], "scores must be (N, 360, 2), not (N, 100, 2)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_shapes_are_stated(ask, start, shapes, message):
    assert message in ask(*start, *inputs(*shapes), "check")[-1]


@pytest.mark.parametrize("plugin", [Decode((YOLO,)), PROPOSALS], ids=lambda x: x.name)
def test_the_state_comes_back_whole_and_any_damage_is_refused(ask, plugin):
    state = bytes(map(int, ask(*made(plugin), "serialise")[-1]))
    replies = ask(f"deserialise {state.hex()}", f"make {plugin.name}", "output 0", "serialise")
    assert replies[2:] == [[0, *plugin.output_shapes()[0]], list(state)]

    damaged = [state[:i] for i in range(len(state))] + [state + b"\0"]
    damaged += [state[:i] + bytes([x ^ 0x10]) + state[i + 1 :] for i, x in enumerate(state)]
    replies = ask(*(f"deserialise {x.hex()}" for x in damaged))
    assert len(replies) == len(damaged) and all("is damaged" in reply for reply in replies)


def test_no_change_to_the_json_of_heads_is_a_crash(ask):
    text = json.dumps([HEADS[name][0].to_json() for name in ("yolo", "detect_v8")])
    texts = [text[:i] + x + text[i + 1 :] for i in range(len(text)) for x in ("", "9e9", '"', "-")]
    replies = ask(*(x for each in texts for x in (*given(heads(each)), f"make {Decode.name}")))
    assert len(replies) == 2 * len(texts)
    assert sum(isinstance(reply, str) for reply in replies) > len(texts) / 2


@pytest.mark.parametrize("fit", ["stretch", "letterbox", "letterbox-top-left"])
def test_an_exports_settings_place_pictures_as_detect_does(ask, fit):
    model = d2t.load(LAYER_GOLDENS / "yolo/model.cfg")
    model = replace(model, preprocessing=replace(model.preprocessing, fit=fit))
    files = cpp.folder(model, Recipe(), prepare(model, Recipe()), FinalBoxes.of(0.25, 100), None)
    settings = " ".join(files["model.json"].decode().split())
    sizes = [(1920, 1080), (333, 777), (1, 5000), (28, 20), (10**9, 10**9)]
    replies = ask(*(f"place {width} {height} {settings}" for width, height in sizes))
    assert replies == [list(place(*size, model.input_shape, fit)) for size in sizes]


def test_the_example_reads_ppm(ask, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 5, 3), np.uint8)
    whole = cv2.imencode(".ppm", pixels)[1].tobytes()
    files = {
        "plain": whole,
        "comment": whole.replace(b"P6\n", b"P6\n# GIMP\n"),
        "short": whole[:-1],
        "huge": b"P6 2000000000 2000000000 255 ",
        "jpeg": cv2.imencode(".jpg", pixels)[1].tobytes(),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    plain, comment, short, huge, jpeg = ask(*(f"photo {tmp_path / name}" for name in files))
    assert plain == comment == [3, 5, *pixels.ravel()]
    assert "cut short" in short and "cut short" in huge and "libopencv-dev" in jpeg
