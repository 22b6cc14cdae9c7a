import io
import json

import numpy as np
import pytest

import darknet2trt as d2t
from darknet2trt import layers
from tests.reid_weights import batch_norm, filled, pth_bytes, resnet, wts_bytes

ALL = {"width": 32, "height": 64, "pooling": "avg", "last_stride": 1}
CONFIG = """\
# A training run
MODEL:
  BACKBONE:
    DEPTH: 18x
    LAST_STRIDE: 2
  HEADS:
    POOL_LAYER: GlobalMaxPool
  PIXEL_MEAN: [127.5, 127.5, 127.5]
INPUT:
  SIZE_TEST:
  - 96
  - 48
"""


@pytest.fixture(scope="module")
def r18():
    return filled(resnet())


@pytest.fixture(scope="module")
def checkpoint(r18):
    return pth_bytes(r18)


def load(tensors, **options):
    return d2t.load(pth_bytes(tensors), **ALL | options)


def without(tensors, prefix):
    return {name: array for name, array in tensors.items() if not name.startswith(prefix)}


def records(model, kind):
    return [layer for layer in model.layers if isinstance(layer, kind)]


def test_assumed_values_are_stated(checkpoint):
    model = d2t.load(checkpoint)
    assert (model.task, model.input_shape, model.classes) == ("embed", (3, 256, 128), 512)
    assert "assuming width=128, height=256, pooling=avg, last_stride=1" in model.warnings[0]
    assert "assuming pooling=avg," in d2t.load(checkpoint, **ALL | {"pooling": None}).warnings[0]
    assert d2t.load(checkpoint, **ALL).warnings == ()


def test_an_open_wts_file(r18):
    assert d2t.load(io.BytesIO(wts_bytes(r18)), **ALL).fingerprint == load(r18).fingerprint


def test_the_config_beside_the_weights_and_loading_again(checkpoint, tmp_path):
    (tmp_path / "model_final.pth").write_bytes(checkpoint)
    (tmp_path / "base.yml").write_bytes(b"\xef\xbb\xbf" + CONFIG.replace("\n", "\r\n").encode())
    (tmp_path / "config.yaml").write_text("_BASE_: base.yml\nINPUT:\n  SIZE_TEST: (80, 40)\n")
    model = d2t.load(tmp_path / "model_final.pth", width=32, old_stem=True)
    assert model.input_shape == (3, 80, 32) and model.warnings == ()
    assert (model.options["pooling"], model.options["last_stride"]) == ("max", 2)
    assert model.layers[0].mean == (127.5,) * 3
    assert records(model, layers.MaxPool)[0].padding == 2
    again = d2t.load(**model.files, **json.loads(json.dumps(model.options)))
    assert (again.fingerprint, again.files) == (model.fingerprint, model.files)


def test_another_programs_config_is_passed_over(checkpoint, tmp_path):
    (tmp_path / "a.pth").write_bytes(checkpoint)
    (tmp_path / "config.yaml").write_text("port: 80\n")
    assert list(d2t.load(tmp_path / "a.pth").files) == ["model"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CONFIG.replace("STRIDE: 2", "STRIDE: two"), r"yml:5: .*LAST_STRIDE must be a number"),
        (CONFIG.replace("STRIDE: 2", "STRIDE: 3"), r"yml:5: .*must be 1 or 2"),
        (CONFIG.replace("GlobalMaxPool", "Median"), r"yml:7: .*not 'Median'"),
        (CONFIG.replace("  - 48\n", ""), "SIZE_TEST must be 2 numbers"),
        (CONFIG + "\tA: b", r"yml:13: is not valid YAML"),
        ("[" * 5000, "is not valid YAML"),
        ("_BASE_: gone.yml", r"gone\.yml, which does not exist"),
        ("_BASE_: run.yml", "leads in a circle"),
        ("port: 80", "is not a FastReID config"),
    ],
    ids=lambda value: value[-20:],
)
def test_faults_in_a_config(checkpoint, tmp_path, text, message):
    (tmp_path / "run.yml").write_text(text)
    with pytest.raises(d2t.ModelError, match=message):
        d2t.load(checkpoint, config=tmp_path / "run.yml")


def test_a_config_as_bytes_opens_no_other_file(checkpoint):
    with pytest.raises(d2t.ModelError, match="names another file"):
        d2t.load(checkpoint, config=b"_BASE_: pyproject.toml")


def test_a_config_of_another_model_is_reported(checkpoint):
    config = CONFIG.replace("DEPTH: 18x", "DEPTH: 50x\n    WITH_IBN: True").encode()
    depth, ibn = d2t.load(checkpoint, config=config).warnings
    assert "DEPTH: 50x" in depth and "WITH_IBN: True" in ibn


@pytest.mark.parametrize(
    "prefix",
    [
        "backbone.bn1.running_mean",
        "backbone.layer2.0.downsample",
        "backbone.layer3.1.",
        "backbone.layer4.1.",
        "heads.bottleneck.0.running_mean",
        "heads.bottleneck.0.weight",
    ],
)
def test_a_missing_tensor_is_named(r18, prefix):
    with pytest.raises(d2t.ModelError, match=f"lacks the tensor {prefix}"):
        load(without(r18, prefix))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"backbone.extra.weight": np.ones(3)}, {}, "does not: backbone.extra.weight"),
        ({"backbone.bn1.bias": np.ones(3)}, {}, "has 3 values in backbone.bn1.bias.* has 64"),
        ({"backbone.bn1.bias": np.full(64, np.nan)}, {}, "NaN or infinity in backbone.bn1.bias"),
        ({"heads.pool_layer.p": np.ones(1)}, {}, "trained with GeM pooling, not avg"),
        ({}, {"pooling": "gempoolP"}, "lacks the tensor heads.pool_layer.p"),
        ({}, {"pooling": "median"}, "pooling must be one of avg, max"),
        ({}, {"pooling": "flatten"}, "neck for 512 features, but pooling=flatten at 32x64"),
        ({}, {"last_stride": 0}, "last_stride must be one of 1, 2"),
        ({}, {"width": 1}, "as small as 1x64"),
        (filled(batch_norm("heads.bnneck", 512)), {}, "reduction head"),
    ],
)
def test_faults_in_weights_and_options(r18, change, options, message):
    with pytest.raises(d2t.Error, match=message):
        load(r18 | change, **options)


def test_other_files(tmp_path):
    (tmp_path / "a.pth").write_text("<!DOCTYPE html>")
    with pytest.raises(d2t.ModelError, match="web page"):
        d2t.load(tmp_path / "a.pth")
    with pytest.raises(d2t.ModelError, match="give its cfg first"):
        d2t.load(wts_bytes({"model.0.conv.weight": np.ones(3)}))


def test_an_older_checkpoint(r18):
    old = {"module." + name.replace("bottleneck.0", "bnneck"): x for name, x in r18.items()}
    old |= {"heads.classifier.weight": np.ones((9, 512)), "pixel_std": np.full((1, 3, 1, 1), 2.0)}
    model = load(old)
    assert model.layers[0].std == (2, 2, 2) and model.layers[1:] == load(r18).layers[1:]
    assert "older stem" in model.warnings[0]


def test_ibn_b(r18):
    places = {"backbone.layer1.1.IN": 64, "backbone.layer2.1.IN": 128}
    added = filled({f"{p}.{x}": (n,) for p, n in places.items() for x in ("weight", "bias")})
    model = load(without(r18, "backbone.bn1.running") | added)
    norms = records(model, layers.InstanceNorm)
    assert [(x.channels, x.activation) for x in norms] == [(n, "relu") for n in (64, 64, 128)]
    before = [model.layers[x.origin.index - 1] for x in norms]
    assert [x.section for x in before] == ["convolutional", "shortcut", "shortcut"]
    assert {x.activation for x in before} == {"linear"} and not before[0].batch_normalize


def test_resnet_101_with_wide_non_local_blocks():
    shapes = resnet((3, 4, 23, 3), bottleneck=True, non_local=(0, 2, 9, 0), inner=8)
    tensors = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    model = load(tensors)
    sums = [layer.origin.index for layer in records(model, layers.Shortcut)]
    assert [x.layer for x in records(model, layers.NonLocal)] == sums[5:7] + sums[21:30]
    assert model.weight_count == sum(array.size for array in tensors.values())
