"""The decode kernels against the same heads decoded by ops."""

from dataclasses import replace

import numpy as np
import pytest

from darknet2trt.backends.cpu import CpuNetwork
from darknet2trt.cuda import driver
from darknet2trt.graph import Graph, ops
from darknet2trt.graph.heads import AnchorHead, DistanceHead, OffsetHead
from darknet2trt.graph.passes.basic import decode_heads
from darknet2trt.plugins import Decode, DeviceTensor

YOLO = AnchorHead(classes=40, grid=(5, 7), cell=(8, 16), anchors=((10, 13), (33, 23), (16, 30)))
POINTS = tuple((x + 0.5, y + 0.5, 8 * (1 + y % 2)) for y in range(3) for x in range(7))
CASES = {
    "yolo": [(YOLO, [(135, 5, 7)])],
    "two heads": [
        (replace(YOLO, scale_xy=1.2), [(135, 5, 7)]),
        (replace(YOLO, grid=(2, 3), anchors=((5, 6),)), [(45, 2, 3)]),
    ],
    "channels last": [(replace(YOLO, depth=136), [(136, 5, 7)])],
    "new_coords": [(replace(YOLO, logits=False, size="square", class_scores="raw"), [(135, 5, 7)])],
    "yolor": [(replace(YOLO, size="square", scale_xy=2), [(135, 5, 7)])],
    "region": [(replace(YOLO, class_scores="softmax", classfix=True), [(135, 5, 7)])],
    "gaussian": [(replace(YOLO, gaussian=True, centre_shift=0.5), [(147, 5, 7)])],
    "reg and cls": [(DistanceHead(classes=35, points=POINTS), [(4, 21), (35, 21)])],
    "detect_v8": [(DistanceHead(classes=3, points=POINTS, bins=16), [(67, 21)])],
    "detect_x": [(OffsetHead(classes=34, points=POINTS), [(21, 39)])],
}


def by_ops(heads, arrays):
    flat = np.hstack([x.reshape(len(x), -1) for x in arrays]).astype(np.float32)
    source, outputs, start = ops.Input(flat.shape[1:])(), {}, 0
    for x in arrays:
        outputs[f"head{len(outputs)}"] = source.slice(0, start, x[0].size).reshape(*x.shape[1:])
        start += x[0].size
    return CpuNetwork(decode_heads(Graph(source, outputs, heads)))(flat)


def by_kernels(gpu, heads, arrays):
    plugin, batch = Decode.from_fields(Decode(heads).fields()), len(arrays[0])
    if getattr(heads[0], "depth", 0):
        arrays = [x.transpose(0, 2, 3, 1) for x in arrays]
    with gpu:
        stream, inputs = driver.Stream(), [driver.Memory.of(x) for x in arrays]
        shapes = [(batch, *shape) for shape in plugin.output_shapes()]
        outputs = [driver.Memory.of(np.full(shape, np.nan, np.float32)) for shape in shapes]
        tensors = [DeviceTensor(x.pointer, arrays[0].dtype == np.float16) for x in inputs]
        plugin.launch(stream.handle, batch, tensors, [x.pointer for x in outputs], 0)
        return [
            stream.download(x.pointer, s, np.float32) for x, s in zip(outputs, shapes, strict=True)
        ]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("case", CASES)
def test_kernels_agree_with_ops(gpu, case, dtype):
    random, heads = np.random.default_rng(0), tuple(head for head, _ in CASES[case])
    arrays = [
        random.normal(size=(3, *s)).astype(dtype) for _, shapes in CASES[case] for s in shapes
    ]
    (boxes, scores), expected = by_kernels(gpu, heads, arrays), by_ops(heads, arrays)
    np.testing.assert_allclose(boxes, expected["boxes"], rtol=1e-5, atol=1e-4)
    np.testing.assert_allclose(scores, expected["scores"], rtol=1e-5, atol=1e-6)


def test_an_overflowed_logit_gives_nan_and_not_a_clean_score(gpu):
    head = np.zeros((1, 135, 5, 7), np.float16)
    head[0, 4, 0, 0] = -np.inf
    _, scores = by_kernels(gpu, (YOLO,), [head])
    assert np.isnan(scores[0, 0]).all() and np.isfinite(scores[0, 1:]).all()
