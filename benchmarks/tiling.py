"""Tiling: the objects found in a mosaic of labelled photos, and the rate against the network's."""

import time
from functools import partial
from statistics import median

import cv2
import numpy as np

import darknet2trt as d2t
from benchmarks.common import CLIP_FRAMES, Row, footage
from benchmarks.networks import network_milliseconds, our_session
from darknet2trt.checks.evaluation.datasets import read_dataset
from darknet2trt.checks.evaluation.evaluate import evaluate
from darknet2trt.checks.evaluation.samples import Sample
from darknet2trt.cuda.timing import call_milliseconds

CANVAS, CORNER, COLUMNS, ROWS, SIDE = (2400, 3840, 3), (130, 90), 8, 6, 370
VIDEO_FRAMES = 3000


def mosaic(photos, names, folder):
    """The first labelled photos, shrunk and laid out on a grey canvas, as one sample."""
    canvas, boxes = np.full(CANVAS, 127, np.uint8), []
    samples = read_dataset(photos, names, None)[: COLUMNS * ROWS]
    for number, sample in enumerate(samples):
        x, y = np.add(CORNER, (number % COLUMNS * SIDE, number // COLUMNS * SIDE))
        photo = cv2.imread(str(sample.image))
        small = cv2.resize(photo, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        canvas[y : y + SIDE, x : x + SIDE] = small
        boxes.append(sample.xyxy * sample.scale(SIDE, SIDE) + (x, y, x, y))
    cv2.imwrite(str(path := folder / "mosaic.png"), canvas)
    labels = np.concatenate([sample.class_id for sample in samples])
    return Sample(path, labels, np.concatenate(boxes), size=None)


def f1(detector, sample):
    counts = evaluate(detector, [sample], conf=0.25).to_dict()
    true, false = counts["true_positives"], counts["false_positives"]
    return 2 * true / (true + false + counts["objects"])


def compare(arguments):
    import torch

    model = d2t.load(arguments.model)
    sample = mosaic(arguments.photos, model.names, arguments.folder)
    canvas = cv2.imread(str(sample.image))
    with (
        d2t.Detector(model, device="cuda") as whole,
        d2t.Detector(model, device="cuda", tile=True) as tiled,
    ):
        tiled(canvas)  # The first call chooses the batch.
        scores = f1(tiled, sample), f1(whole, sample)
        yield Row("Objects in a 3840x2400 mosaic, tiled", "F1", *scores, "untiled")

        batch = tiled._runner.batch
        one_input = network_milliseconds(our_session(model, batch), model) / batch

        def bare(shape):
            views = len(tiled._runner.tiling.grid(shape).views)
            return one_input * views, f"the network alone on {views} inputs"

        for where, move in (("GPU", lambda x: torch.from_numpy(x).cuda()), ("main", np.copy)):
            frames = [move(canvas) for _ in range(8)]  # One alone would stay in the CPU's cache.
            for how, call in (("8", tiled), ("one", lambda frames: list(map(tiled, frames)))):
                ours = median(call_milliseconds(partial(call, frames))) / len(frames)
                work = f"The tiled mosaic in {where} memory, {how} in a call"
                yield Row(work, "ms", ours, *bare(canvas.shape))

        ours = _frame_milliseconds(tiled, arguments)
        yield Row("A frame of a 1080p video, tiled", "ms", ours, *bare((1080, 1920)))


def _frame_milliseconds(detector, arguments):
    """From two lengths of video, as the results of one come in bursts, a segment at a time."""

    def seconds(frames):
        video, start = footage(arguments.footage, arguments.folder, frames), time.perf_counter()
        assert sum(1 for _ in detector.stream(video)) == frames
        return time.perf_counter() - start

    _, short, long = map(seconds, (CLIP_FRAMES, VIDEO_FRAMES, 2 * VIDEO_FRAMES))
    return 1000 * (long - short) / VIDEO_FRAMES
