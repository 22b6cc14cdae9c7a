from itertools import combinations

import cv2
import numpy as np
import pytest

from darknet2trt.demo import scenes


def boxes_of(truths):
    return np.array([truth.box for truth in truths]).reshape(-1, 4)


def test_a_picture_depends_on_its_seed_alone():
    (first, truths), (again, truths_again), (other, _) = map(scenes.picture, (3, 3, 4))
    assert first.shape == (360, 640, 3)
    assert first.dtype == np.uint8
    assert np.array_equal(first, again)
    assert truths == truths_again
    assert not np.array_equal(first, other)


def test_pictures_show_every_class_inside_the_frame():
    truths = [truth for seed in range(20) for truth in scenes.picture(seed)[1]]
    assert {truth.class_id for truth in truths} == set(range(len(scenes.NAMES)))
    corners = boxes_of(truths).reshape(-1, 2)
    assert (corners >= 0).all()
    assert (corners <= (640, 360)).all()


def test_a_longer_clip_starts_like_a_shorter_one():
    short, long = list(scenes.clip(frames=2, seed=1)), list(scenes.clip(frames=3, seed=1))
    assert (len(short), len(long)) == (2, 3)
    assert np.array_equal(short[1][0], long[1][0])
    assert not np.array_equal(short[0][0], next(scenes.clip(seed=2))[0])


@pytest.mark.parametrize("seed", range(3))
def test_truths_describe_the_pixels(seed):
    frame, truths = next(scenes.clip(seed=seed))
    bright = (frame.max(axis=2) > 190).astype(np.uint8)
    outlines, _ = cv2.findContours(bright, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    assert len(outlines) == len(truths) == 7
    for outline in outlines:
        x, y, width, height = cv2.boundingRect(outline)
        distances = np.abs(boxes_of(truths) - (x, y, x + width, y + height)).max(axis=1)
        assert distances.min() < 2
        corners = len(cv2.approxPolyDP(outline, 3, closed=True))
        name = {3: "triangle", 4: "square"}.get(corners, "circle")
        assert scenes.NAMES[truths[distances.argmin()].class_id] == name


def test_shapes_move_smoothly_and_stay_apart_inside_the_frame():
    boxes = np.array([boxes_of(truths) for _, truths in scenes.clip()])
    assert np.abs(np.diff(boxes, axis=0)).max() < 7
    assert np.abs(boxes[-1] - boxes[0]).max() > 100
    assert (boxes >= 0).all()
    assert (boxes <= (640, 360, 640, 360)).all()
    for a, b in combinations(boxes.transpose(1, 0, 2), 2):
        overlap = np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])
        assert (overlap.min(axis=1) < 0).all()
