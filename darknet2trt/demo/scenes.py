"""Pictures of circles, squares and triangles whose true boxes are known.

`picture` gives the varied stills that the demo detector is trained on, and `clip` the
video that it is shown on. Both depend on their seed alone.
"""

import colorsys
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

NAMES = ("circle", "square", "triangle")
WIDTH, HEIGHT = 640, 360
FPS = 30

Frame = NDArray[np.uint8]
Colour = tuple[float, float, float]  # blue, green, red, from 0 to 255

# Corners and reach of each class's outline. The reach makes equal sizes look equally large.
_OUTLINES = ((64, 0.85), (4, 1.05), (3, 1.15))
_SUBPIXEL_BITS = 4
_SECONDS_PER_LAP = 12


@dataclass(frozen=True)
class Truth:
    """An object in a picture: an index into `NAMES`, and x1, y1, x2, y2 in pixels."""

    class_id: int
    box: tuple[float, float, float, float]


@dataclass(frozen=True)
class _Figure:
    class_id: int
    x: float
    y: float
    size: float
    angle: float
    colour: Colour

    def outline(self) -> NDArray[np.float64]:
        corners, reach = _OUTLINES[self.class_id]
        angles = self.angle + np.arange(corners) * math.tau / corners
        directions = np.column_stack([np.cos(angles), np.sin(angles)])
        return np.asarray((self.x, self.y) + self.size * reach * directions)

    def truth(self) -> Truth:
        outline = self.outline()
        (x1, y1), (x2, y2) = outline.min(axis=0).tolist(), outline.max(axis=0).tolist()
        return Truth(self.class_id, (x1, y1, x2, y2))


def picture(seed: int) -> tuple[Frame, list[Truth]]:
    """Draw a BGR still of up to nine shapes of any colour on a dark or a light background."""
    rng = np.random.default_rng(seed)
    dark = rng.random() < 0.7
    background = _background(rng, rng.random(), (0.05, 0.45) if dark else (0.75, 1.0))
    figures: list[_Figure] = []
    for _ in range(rng.integers(0, 16)):
        size = rng.uniform(22, 62)
        margin = 1.15 * size
        x, y = rng.uniform(margin, WIDTH - margin), rng.uniform(margin, HEIGHT - margin)
        crowded = any(math.hypot(x - f.x, y - f.y) < 0.9 * (size + f.size) for f in figures)
        if crowded or len(figures) == 9:
            continue
        brightness = rng.uniform(0.7, 1.0) if dark else rng.uniform(0.15, 0.65)
        colour = _hsv(rng.random(), rng.uniform(0.1, 0.9), brightness)
        class_id = int(rng.integers(len(NAMES)))
        figures.append(_Figure(class_id, x, y, size, rng.uniform(0, math.tau), colour))
    return _draw(background, figures)


def clip(frames: int = 150, seed: int = 0) -> Iterator[tuple[Frame, list[Truth]]]:
    """Yield BGR frames of six shapes circling a seventh. Truths keep their order throughout."""
    rng = np.random.default_rng(seed)
    background = _background(rng, rng.uniform(0.6, 0.66), (0.18, 0.42))
    hue, first_class = rng.random(), int(rng.integers(len(NAMES)))
    cast = [
        _Figure(
            class_id=(first_class + i) % len(NAMES),
            x=WIDTH / 2,
            y=HEIGHT / 2 + 8,  # a little low, which leaves room for labels above the boxes
            size=rng.uniform(32, 42),
            angle=rng.uniform(0, math.tau),
            colour=_hsv(hue + 3 * i / 7, 0.5, 0.98),
        )
        for i in range(7)
    ]
    spins = rng.uniform(0.5, 1.2, len(cast)) * rng.choice([-1, 1], len(cast))
    for index in range(frames):
        seconds = index / FPS
        figures = [
            _move(figure, place, spin, seconds)
            for place, (figure, spin) in enumerate(zip(cast, spins, strict=True))
        ]
        yield _draw(background, figures)


def _move(figure: _Figure, place: int, spin: float, seconds: float) -> _Figure:
    """Place 0 stays in the middle; the other six are evenly spaced on an ellipse around it."""
    phase = math.tau * (seconds / _SECONDS_PER_LAP + place / 6)
    across, down = (235, 108) if place else (0, 0)
    return replace(
        figure,
        x=figure.x + across * math.cos(phase),
        y=figure.y + down * math.sin(phase),
        size=figure.size * (1 + 0.1 * math.sin(phase)),  # the near side of the ring is larger
        angle=figure.angle + spin * seconds,
    )


def _hsv(hue: float, saturation: float, value: float) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb(hue % 1, saturation, value)
    return 255 * blue, 255 * green, 255 * red


def _background(rng: np.random.Generator, hue: float, brightness: tuple[float, float]) -> Frame:
    """A smooth wash of neighbouring hues under a faint grid of dots."""
    saturation = rng.uniform(0.5, 0.75) * (1.2 - brightness[1])
    patches = [
        _hsv(hue + rng.uniform(-0.07, 0.1), saturation, rng.uniform(*brightness)) for _ in range(6)
    ]
    grid = np.array(patches, np.float32).reshape(2, 3, 3)
    wash = np.asarray(cv2.resize(grid, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC), np.float32)
    step = int(rng.integers(16, 40))
    wash[step // 2 :: step, step // 2 :: step] += rng.uniform(20, 60)
    return wash.clip(0, 255).astype(np.uint8)


def _draw(background: Frame, figures: Sequence[_Figure]) -> tuple[Frame, list[Truth]]:
    shade = np.full_like(background, 255)
    for figure in figures:
        _fill(shade, replace(figure, x=figure.x + 4, y=figure.y + 7), (160, 160, 160))
    frame = np.asarray(cv2.multiply(background, cv2.blur(shade, (13, 13)), scale=1 / 255), np.uint8)
    for figure in figures:
        _fill(frame, figure, figure.colour)
    return frame, [figure.truth() for figure in figures]


def _fill(frame: Frame, figure: _Figure, colour: Colour) -> None:
    # OpenCV counts from the centres of pixels, boxes from their corners.
    points = np.rint((figure.outline() - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.fillConvexPoly(frame, points, colour, cv2.LINE_AA, _SUBPIXEL_BITS)
