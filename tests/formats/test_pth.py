import contextlib
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

import darknet2trt as d2t
from darknet2trt.formats.modelfile import ModelFile
from darknet2trt.formats.pth import is_pth, read_pth
from tests.reid_weights import pth_bytes

FILES = [f"{name}-{protocol}.pth" for name in ("zip", "legacy") for protocol in (2, 4)]
ONES = {"a": np.ones(4, np.float32)}


def saved(name):
    return (Path(__file__).parent / "data" / name).read_bytes()


def read(data, **limits):
    return read_pth(ModelFile(data, "model", 1 << 30), d2t.Limits(**limits), lambda name: True)


@pytest.mark.parametrize("name", FILES)
def test_files_of_pytorch(name):
    grid = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    expected = {
        "plain": grid,
        "permuted": grid.transpose(2, 0, 1),
        "view": grid[1, :, 1::2],
        "half": grid,
        "bfloat": grid.transpose(2, 0, 1),
        "double": grid,
        "parameter": grid + 1,
        "scalar": np.float32(7),
        "empty": np.zeros(0, np.float32),
    }
    assert is_pth(saved(name))
    tensors = read(saved(name))
    assert list(tensors) == list(expected)
    for key, array in expected.items():
        np.testing.assert_array_equal(tensors[key], array, strict=True)


@pytest.mark.parametrize("name", FILES)
def test_a_cut_file_says_so(name):
    data = saved(name)
    for length in (40, len(data) // 2, len(data) - 1):
        with pytest.raises(d2t.ModelError, match="cut short"):
            read(data[:length])


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_gives_tensors_or_our_error(name):
    random = np.random.default_rng(0)
    for _ in range(300):
        data = bytearray(saved(name))
        data[random.integers(len(data))] = random.integers(256)
        with contextlib.suppress(d2t.ModelError):
            assert all(array.dtype == np.float32 for array in read(data).values())


def test_code_is_named_and_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    extra = pickle.dumps("hook", 2)[2:-1] + pickle.dumps(MakesFolder(), 2)[2:-1]
    with pytest.raises(d2t.ModelError, match=r"asks to run '\w+\.mkdir'"):
        read(pth_bytes(ONES, extra))
    assert not (tmp_path / "made").exists()


def test_deep_keys_and_far_memo_entries_cost_nothing():
    extra = b")" + b"\x85" * 100_000 + b"Nr\xff\xff\xff\x7f"
    assert list(read(pth_bytes(ONES, extra))) == ["a"]


def test_limits():
    with pytest.raises(d2t.ModelError, match="4 weights, past its limit of 3"):
        read(pth_bytes(ONES), parameters=3)
    with pytest.raises(d2t.ModelError, match="table of contents"):
        read(pth_bytes(ONES), text_bytes=20)
    with pytest.raises(d2t.ModelError, match="unpacks to"):
        read(pth_bytes({"a": np.zeros(1 << 20)}, compression=zipfile.ZIP_DEFLATED))


def test_a_tensor_cannot_reach_outside_its_storage():
    data = saved("legacy-2.pth")
    shape = b"K\x02K\x03K\x04\x87"
    assert shape in data
    with pytest.raises(d2t.ModelError, match="past the end of its storage"):
        read(data.replace(shape, b"K\x09K\x03K\x04\x87", 1))
