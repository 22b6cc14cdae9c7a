import numpy as np
import pytest

import darknet2trt as d2t
from darknet2trt.formats.modelfile import ModelFile
from darknet2trt.formats.wts import is_wts, read_records

CLEAN = b"3\nconv.weight 3  3f800000 00000000 c0200000\nempty 0 \nconv.weight 1  000000ff\n"


def file(data):
    return ModelFile(data, "weights", 1 << 30)


def read(data, **limits):
    return read_records(file(data), d2t.Limits(**limits))


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        CLEAN.rstrip(),
        b"\xef\xbb\xbf" + CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b"\n", b" "),
        CLEAN.replace(b" ", b" \t"),
        CLEAN.replace(b" ", b"\n"),
        b"\n\n" + CLEAN.replace(b"\n", b" \n\n"),
        CLEAN.replace(b"3f", b"3F"),
        CLEAN.replace(b"00000000", b"0").replace(b"000000ff", b"ff"),
    ],
)
def test_spellings_give_the_same_records(data):
    records = read(data)
    assert is_wts(file(data))
    assert [name for name, _ in records] == ["conv.weight", "empty", "conv.weight"]
    assert [values.dtype for _, values in records] == [np.float32] * 3
    assert [values.tolist() for _, values in records] == [[1, 0, -2.5], [], [255 * 2.0**-149]]


@pytest.mark.parametrize("digits", ["08x", "x"])
def test_long_record_keeps_every_bit(digits):
    bits = np.random.default_rng(0).integers(0, 2**32, 70_000, np.uint32)
    text = " ".join(format(value, digits) for value in bits.tolist())
    ((_, values),) = read(f"1\nlong {bits.size} {text}\n".encode())
    np.testing.assert_array_equal(values.view(np.uint32), bits)


@pytest.mark.parametrize(
    ("data", "line", "message"),
    [
        (b"", 1, "starts with its number of records"),
        (CLEAN[2:], 1, "may have crashed"),
        (b"4" + CLEAN[1:], None, "ends after 3 of its 4 records"),
        (b"2" + CLEAN[1:], 4, "follows the last of the 2 records"),
        (CLEAN[:-4], 4, "ends after 0 of the 1 values"),
        (CLEAN[:30], 2, "ends after 1 of the 3 values"),
        (
            CLEAN.replace(b"weight 3", b"weight 4"),
            2,
            "declares 4 values, but after 3 comes `empty`",
        ),
        (CLEAN.replace(b"weight 3", b"weight 2"), 3, "more values than it says"),
        (CLEAN.replace(b"c0200000", b"-2.50000"), 2, "`-2.50000`, which is not a float32"),
        (CLEAN.replace(b"3f800000 00", b"3f80000000 "), 2, "not a float32"),
        (b"1\nhuge 1000000000 3f800000\n", 3, "ends after 1 of the 1,000,000,000"),
        (b"1\nhuge 99999999999 3f800000\n", 2, "past the limit"),
        (b"99999999\n", 1, "past the limit"),
    ],
)
def test_damage_is_located(data, line, message):
    with pytest.raises(d2t.ModelError, match=message) as caught:
        read(data)
    assert caught.value.line == line


@pytest.mark.parametrize("data", [b"", b"\0\0\0\0\2\0\0\0", b"[net]\nwidth=32\n", b"PK\3\4 1 2"])
def test_other_files_are_not_wts(data):
    assert not is_wts(file(data))
