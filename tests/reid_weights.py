"""FastReID checkpoints for tests and benchmarks: their tensors, their values and their files."""

import io
import json
import math
import pickle
import zipfile
import zlib

import numpy as np


def tensor(name, shape, seed):
    """The values that the corpus's networks were run with."""
    if name.endswith("num_batches_tracked"):
        return np.full(shape, 1000, np.float32)
    projection = any(part in name for part in (".g.", ".theta.", ".phi."))
    if len(shape) > 1:
        centre, spread = 0, math.sqrt((1 if projection else 6) / math.prod(shape[1:]))
    elif projection:
        centre, spread = 0.75, 0.25
    else:
        centre, spread = next(value for ends, value in _RANGES if name.endswith(ends))
    random = np.random.RandomState((zlib.crc32(name.encode()) + seed) % 2**32)
    return (centre + spread * (2 * random.random_sample(shape) - 1)).astype(np.float32)


_RANGES = [
    ("pool_layer.p", (2.25, 0.25)),
    ("running_var", (1, 0.5)),
    (("running_mean", "bias"), (0, 0.1)),
    (("bn2.weight", "bn3.weight", "W.1.weight"), (0.45, 0.15)),
    ("downsample.1.weight", (0.6, 0.2)),
    ("", (0.9, 0.3)),
]


def filled(shapes, seed=0):
    return {name: tensor(name, tuple(shape), seed) for name, shape in dict(shapes).items()}


def corpus_case(folder):
    """The tensors of a case of the corpus, and the options to load them with."""
    case = json.loads((folder / "tensors.json").read_text())
    return filled(case["tensors"], case["seed"]), {
        "width": case["input_width"],
        "height": case["input_height"],
        "pooling": case["options"]["pool_layer"],
        "last_stride": case["options"]["last_stride"],
    }


def batch_norm(name, channels):
    parts = ("weight", "bias", "running_mean", "running_var")
    return {f"{name}.{part}": (channels,) for part in parts}


def resnet(blocks=(2, 2, 2, 2), bottleneck=False, ibn=False, non_local=(0, 0, 0, 0), inner=1):
    """The names and shapes of a backbone and its batch-norm neck."""
    shapes = {"backbone.conv1.weight": (64, 3, 7, 7)} | batch_norm("backbone.bn1", 64)
    channels = 64
    for stage, count in enumerate(blocks, 1):
        width = 32 << stage
        convs = [(width, 1), (width, 3), (4 * width, 1)] if bottleneck else [(width, 3)] * 2
        for block in (f"backbone.layer{stage}.{i}" for i in range(count)):
            entering = channels
            for i, (filters, size) in enumerate(convs, 1):
                shapes[f"{block}.conv{i}.weight"] = (filters, channels, size, size)
                if ibn and i == 1 and stage < 4:
                    shapes |= {f"{block}.bn1.IN.{x}": (filters // 2,) for x in ("weight", "bias")}
                    shapes |= batch_norm(f"{block}.bn1.BN", filters // 2)
                else:
                    shapes |= batch_norm(f"{block}.bn{i}", filters)
                channels = filters
            if entering != channels:
                shapes[f"{block}.downsample.0.weight"] = (channels, entering, 1, 1)
                shapes |= batch_norm(f"{block}.downsample.1", channels)
        for block in (f"backbone.NL_{stage}.{i}" for i in range(non_local[stage - 1])):
            for part in ("g", "theta", "phi", "W.0"):
                sides = (channels, inner) if part == "W.0" else (inner, channels)
                shapes[f"{block}.{part}.weight"] = (*sides, 1, 1)
                shapes[f"{block}.{part}.bias"] = sides[:1]
            shapes |= batch_norm(f"{block}.W.1", channels)
    return shapes | batch_norm("heads.bottleneck.0", channels)


def sbs_r50_ibn(seed=6):
    """The tensors and options of FastReID's sbs_R50-ibn recipe, with no need of the corpus."""
    shapes = resnet((3, 4, 6, 3), True, True, (0, 2, 3, 0)) | {"heads.pool_layer.p": (1,)}
    return filled(shapes, seed), {"width": 128, "height": 384, "pooling": "gem", "last_stride": 1}


def wts_bytes(tensors):
    """As FastRT's exporter writes it, with the classifier empty."""
    lines = [str(len(tensors))]
    for name, array in tensors.items():
        values = array.ravel()[: 0 if name == "heads.weight" else None].astype(">f4")
        lines.append(f"{name} {values.size} {values.tobytes().hex(' ', 4)}".rstrip())
    return ("\n".join(lines) + "\n").encode()


def pth_bytes(tensors, extra=b"", compression=zipfile.ZIP_STORED):
    """As `torch.save({"model": tensors})` writes it. `extra` is more pickled keys and values."""

    def plain(*values):
        return b"".join(pickle.dumps(value, 2)[2:-1] for value in values)

    file, entries = io.BytesIO(), []
    with zipfile.ZipFile(file, "w", compression) as archive:
        for key, (name, array) in enumerate(tensors.items()):
            archive.writestr(f"archive/data/{key}", array.astype("<f4").tobytes())
            strides = tuple(math.prod(array.shape[i + 1 :]) for i in range(array.ndim))
            storage = plain("storage") + b"ctorch\nFloatStorage\n"
            storage += plain(str(key), "cpu", array.size)
            arguments = b"((%btQ%bt" % (storage, plain(0, array.shape, strides, False, {}))
            entries.append(plain(name) + b"ctorch._utils\n_rebuild_tensor_v2\n" + arguments + b"R")
        table = b"\x80\x02}(%b}(%bu%bu." % (plain("model"), b"".join(entries), extra)
        archive.writestr("archive/data.pkl", table)
    return file.getvalue()
