"""Writes small models as DeepStream-Yolo's exporters would."""

import numpy as np

import darknet2trt as d2t


def cfg(layers, channels=3, height=8, width=8):
    """Spaces stand for line ends."""
    text = f"[net] channels={channels} height={height} width={width} {layers}"
    return "\n".join(text.split()).encode()


def wts(*arrays):
    flat = [np.asarray(array, ">f4").ravel() for array in arrays]
    lines = [f"weight {x.size}  {x.tobytes().hex(' ', 4)}" for x in flat]
    return "\n".join([str(len(lines)), *lines, ""]).encode()


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def output(layers, x, *arrays, family="deepstream"):
    """What these layers make of one tensor."""
    model = d2t.load(cfg(layers, *x.shape), wts(*arrays), family=family)
    return d2t.run(model, x[None], device="cpu")["output"][0]


def convolve(x, kernel, stride=1, pad=0):
    padded = np.pad(x, ((0, 0), (pad, pad), (pad, pad)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape[2:], (1, 2))
    return np.einsum("chwij,ncij->nhw", windows[:, ::stride, ::stride], kernel)


def statistics(channels):
    """Gamma, beta, mean and a variance so small that epsilon matters."""
    gamma, beta, mean, spread = normal(4, channels)
    return gamma * 0.01, beta, mean, np.abs(spread) * 1e-4


def normalise(x, arrays, eps):
    gamma, beta, mean, variance = (array[:, None, None] for array in arrays)
    return gamma * (x - mean) / np.sqrt(variance + eps) + beta


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)
