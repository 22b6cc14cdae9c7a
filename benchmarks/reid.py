"""sbs-R50-ibn: our engine against the same network in PyTorch, FP16, under a CUDA graph."""

import darknet2trt as d2t
from benchmarks.common import Row
from benchmarks.networks import network_milliseconds, our_session
from tests.reid_weights import pth_bytes, sbs_r50_ibn


def compare(arguments):
    tensors, options = sbs_r50_ibn()
    model = d2t.load(pth_bytes(tensors), **options)
    for batch in (1, 64):
        ours = network_milliseconds(our_session(model, batch), model)
        theirs = min(
            _pytorch_milliseconds(tensors, (batch, *model.input_shape), last)
            for last in (False, True)
        )
        yield Row(
            f"sbs-R50-ibn, batch {batch}",
            "ms",
            ours,
            theirs,
            "PyTorch, in its faster memory format",
        )


def _pytorch_milliseconds(tensors, shape, channels_last):
    import torch

    torch.backends.cudnn.benchmark = True
    layout = torch.channels_last if channels_last else torch.contiguous_format

    def on_gpu(x):
        return x.cuda().half().contiguous(memory_format=layout) if x.ndim == 4 else x.cuda().half()

    weights = {
        name.removeprefix("backbone."): on_gpu(torch.from_numpy(x)) for name, x in tensors.items()
    }
    x, graph = on_gpu(torch.randn(shape)), torch.cuda.CUDAGraph()
    forward(weights, x)
    with torch.cuda.graph(graph):
        forward(weights, x)
    start, end, times = (
        torch.cuda.Event(enable_timing=True),
        torch.cuda.Event(enable_timing=True),
        [],
    )
    for _ in range(15):
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return sorted(times)[len(times) // 2]


def forward(weights, x):
    """The network on normalised crops."""
    import torch
    from torch.nn import functional

    def conv(x, name, stride=1):
        kernel = weights[f"{name}.weight"]
        return functional.conv2d(
            x, kernel, weights.get(f"{name}.bias"), stride, kernel.shape[2] // 2
        )

    def norm(x, name):
        if f"{name}.IN.weight" in weights:
            first, rest = (half.contiguous() for half in x.chunk(2, 1))
            first = functional.instance_norm(
                first, None, None, weights[f"{name}.IN.weight"], weights[f"{name}.IN.bias"]
            )
            return torch.cat([first, norm(rest, f"{name}.BN")], 1)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{name}.{part}"] for part in parts))

    def bottleneck(x, name, stride):
        y = norm(conv(x, f"{name}.conv1"), f"{name}.bn1").relu_()
        y = norm(conv(y, f"{name}.conv2", stride), f"{name}.bn2").relu_()
        y = norm(conv(y, f"{name}.conv3"), f"{name}.bn3")
        if f"{name}.downsample.0.weight" in weights:
            x = norm(conv(x, f"{name}.downsample.0", stride), f"{name}.downsample.1")
        return y.add_(x).relu_()

    def non_local(x, name):
        g, theta, phi = (conv(x, f"{name}.{part}") for part in ("g", "theta", "phi"))
        y = theta * (g * phi).mean((2, 3), keepdim=True)  # The cheap order, as in our engine.
        return norm(conv(y, f"{name}.W.0"), f"{name}.W.1") + x

    x = functional.max_pool2d(norm(conv(x, "conv1", 2), "bn1").relu_(), 3, 2, ceil_mode=True)
    for stage, (blocks, attended, stride) in enumerate(
        [(3, 0, 1), (4, 2, 2), (6, 3, 2), (3, 0, 1)], 1
    ):
        for block in range(blocks):
            x = bottleneck(x, f"layer{stage}.{block}", 1 if block else stride)
            if block >= blocks - attended:
                x = non_local(x, f"NL_{stage}.{block - blocks + attended}")
    p = weights["heads.pool_layer.p"].float()
    pooled = x.float().clamp(min=1e-6).pow(p).mean((2, 3), keepdim=True).pow(1 / p)
    return norm(pooled.half(), "heads.bottleneck.0").flatten(1)
