import numpy as np
import pytest

import darknet2trt as d2t
from darknet2trt.plugins import ProposalLayer


def rpn_outputs(anchors, batch=2, spread=lambda x: x):
    random = np.random.default_rng(anchors)
    foreground = spread(random.random((batch, anchors))).astype(np.float32)
    return np.dstack([1 - foreground, foreground]), random.normal(size=(batch, anchors, 4)).astype(
        "f4"
    )


def check_goldens(corpus, device):
    files = sorted((corpus / "proposal").glob("*.npz"))
    assert files
    for golden in map(np.load, files):
        _, height, width = golden["image_size"]
        fields = {
            name: golden[name].item() for name in ("prenms_topk", "keep_topk", "iou_threshold")
        }
        propose = d2t.Proposals(width=width, height=height, device=device, **fields)
        actual = propose(golden["scores"], golden["deltas"])
        np.testing.assert_allclose(actual, golden["proposals"], rtol=0, atol=1e-5)


def test_reference_gives_nvidias_proposals(corpus):
    check_goldens(corpus, "cpu")


def test_kernels_give_nvidias_proposals(corpus, gpu):
    check_goldens(corpus, "cuda")


def test_anchors_are_nvidias():
    layer = ProposalLayer()
    expected = [
        [-0.022119, -0.011059, 0.021141, 0.010082],
        [-0.01564, -0.01564, 0.014663, 0.014663],
    ]
    assert layer.anchors.shape == (261888, 4)
    np.testing.assert_allclose(layer.anchors[:2], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "anchors", "spread"),
    [
        ({"width": 256, "height": 256, "prenms_topk": 6000, "keep_topk": 300}, 16368, lambda x: x),
        ({"width": 256, "height": 256, "prenms_topk": 200}, 16368, lambda x: 1 - x * 1e-4),
        ({"width": 256, "height": 256, "prenms_topk": 200}, 16368, np.ones_like),
        (
            {
                "width": 50,
                "height": 30,
                "scales": [10, 20],
                "strides": [8, 16],
                "ratios": [0.07, 1],
            },
            72,
            lambda x: x,
        ),
        ({"width": 64, "height": 64}, 1023, np.zeros_like),
    ],
    ids=["6000 before NMS", "one crowded bin", "all tied", "own anchors", "nothing"],
)
def test_kernels_agree_with_the_reference(gpu, options, anchors, spread):
    inputs = rpn_outputs(anchors, spread=spread)
    expected = d2t.Proposals(device="cpu", **options)(*inputs)
    propose = d2t.Proposals(device="cuda", **options)
    np.testing.assert_allclose(propose(inputs[0][:1], inputs[1][:1]), expected[:1], atol=1e-5)
    np.testing.assert_allclose(propose(*inputs), expected, atol=1e-5)
    with gpu:
        stream, (_, deltas, *_) = propose._buffers
        np.testing.assert_array_equal(
            stream.download(deltas.pointer, inputs[1].shape, "f4"), inputs[1]
        )


def test_fields_carry_the_whole_state():
    layer = ProposalLayer(
        prenms_topk=7, iou_threshold=0.5, scales=(8.0,), strides=(4,), ratios=(1.0,)
    )
    assert ProposalLayer.from_fields(layer.fields()) == layer


def test_a_wrong_anchor_count_states_both():
    with pytest.raises(d2t.Error, match=r"has 16368 anchors, but a 1024x1024 .* has 261888"):
        d2t.Proposals(device="cpu")(*rpn_outputs(16368))


@pytest.mark.parametrize(
    "option",
    [
        {"prenms_topk": 0},
        {"keep_topk": 10**9},
        {"iou_threshold": 0},
        {"ratios": []},
        {"scales": [8]},
    ],
)
def test_a_bad_field_is_named(option):
    with pytest.raises(d2t.Error, match=next(iter(option))):
        d2t.Proposals(device="cpu", **option)
