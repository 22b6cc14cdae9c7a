"""The trained detector that ships in darknet2trt/demo."""

from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest

import darknet2trt as d2t
from darknet2trt.demo import scenes

CFG = Path(scenes.__file__).with_name("shapes.cfg")


def overlap(a, b):
    shared = np.prod(np.clip(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0, None))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def test_it_is_small_and_names_the_shapes():
    assert CFG.with_suffix(".weights").stat().st_size < 500_000
    model = d2t.load(CFG)
    assert model.names == scenes.NAMES
    assert model.warnings == ()


@pytest.mark.parametrize("seed", range(2))
def test_it_finds_every_shape_of_a_clip_and_nothing_else(seed):
    """Before NMS, which is stricter: every candidate must be one of the shapes."""
    model = d2t.load(CFG)
    size = model.input_shape[:0:-1]
    frames, truths = zip(*islice(scenes.clip(seed=seed), 0, None, 10), strict=True)
    found = d2t.run(model, cv2.dnn.blobFromImages(frames, 1 / 255, size, swapRB=True), device="cpu")
    to_frame = np.tile(np.divide((scenes.WIDTH, scenes.HEIGHT), size), 2)
    for boxes, scores, wanted in zip(found["boxes"], found["scores"], truths, strict=True):
        seen = set()
        for row, class_id in np.argwhere(scores > 0.25):
            box = boxes[row] * to_frame
            matches = [t for t in wanted if overlap(box, np.array(t.box)) > 0.7]
            assert [t.class_id for t in matches] == [class_id]
            seen.update(matches)
        assert seen == set(wanted)
