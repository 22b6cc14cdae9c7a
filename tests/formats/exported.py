"""How the tests run other tools' exports, and how close to their goldens they must come."""

import numpy as np
import pytest

_PIXELS_AND_SCORES = {
    ("cpu", "fp32"): (0.01, 1e-4),
    ("cuda", "fp32"): (0.05, 5e-4),
    ("cuda", "fp16"): (4, 0.025),
}

RUNS = [
    pytest.param(
        {"device": device, "precision": precision, "decode": decode},
        id=f"{device}-{precision}-{decode}",
        marks=[pytest.mark.gpu] if device == "cuda" else [],
    )
    for device, precision in _PIXELS_AND_SCORES
    for decode in (("plugin", "layers") if device == "cuda" else ("layers",))
]


def assert_golden(result, golden, how):
    """The first image's last rows against those that the golden has."""
    pixels, scores = _PIXELS_AND_SCORES[how["device"], how["precision"]]
    for name, actual in result.items():
        expected, tolerance = golden[name], pixels if name == "boxes" else scores
        np.testing.assert_allclose(actual[0, -len(expected) :], expected, rtol=0, atol=tolerance)
