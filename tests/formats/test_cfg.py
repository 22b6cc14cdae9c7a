"""The cfg syntax, as people write it and as Darknet reads it."""

import io

import pytest

import darknet2trt as d2t
from darknet2trt.formats.cfg import read_sections
from darknet2trt.formats.modelfile import ModelFile

CLEAN = """[net]
width=8
height=6
channels=3

[convolutional]
filters=4
size=3
activation=leaky
"""


def load(text):
    return d2t.load(text.encode(), False)


def section(*lines):
    file = ModelFile("\n".join(["[net]", *lines]).encode(), "cfg", 1 << 20)
    return read_sections(file, d2t.Limits())[0]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n\n", "\n").rstrip(),
        CLEAN.replace("=", " \t= ").replace("\n", " \n  "),
        CLEAN.replace("=", "\N{NO-BREAK SPACE}="),
        "# größe\n; note\n\n" + CLEAN,
        CLEAN.replace("filters=4", "filters=4 # note"),
        CLEAN.replace("filters=4", "filters=4###P6"),
        CLEAN.replace("filters=4", "fil ters=4.5y"),
        CLEAN.replace("filters=4", "filters=4\nfilters=5"),
        CLEAN.replace("filters=4", "Filters=5\nfilters=4"),
        CLEAN.replace("width=8", "batch=64\nwidth=8\nbatch=1"),
        CLEAN.replace("[net]", "[network]").replace("[convolutional]", "[conv] # first"),
        CLEAN.replace("[convolutional]", "[Convolutional]"),
    ],
)
def test_harmless_differences_give_the_clean_model(text):
    model = load(text)
    assert (model.input_shape, model.layers) == ((3, 6, 8), load(CLEAN).layers)
    assert model.warnings == ()


def test_a_comment_need_not_be_utf8():
    assert d2t.load("# größe\n".encode("latin-1") + CLEAN.encode(), False).shapes == ((4, 4, 6),)


@pytest.mark.parametrize("given", [io.StringIO(CLEAN), io.BytesIO(CLEAN.encode())])
def test_open_files_are_read(given):
    assert d2t.load(given, False).layers == load(CLEAN).layers


@pytest.mark.parametrize(
    ("text", "integer", "number"),
    [("1.", 1, 1), (".5", 0, 0.5), ("1.5y", 1, 1.5), ("-2", -2, -2), ("1e2", 1, 100)],
)
def test_numbers_are_read_by_their_prefix(text, integer, number):
    read = section(f"a={text}")
    assert (read.integer("a"), read.number("a", 9)) == (integer, number)


def test_only_lists_of_sizes_may_end_with_a_comma():
    assert section("a=1, 2,").numbers("a") == (1, 2)
    with pytest.raises(d2t.ModelError, match=r":2: a=-1, has a stray comma"):
        section("a=-1,").integers("a")


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("[net]", "", 2, "starts with [net], not `width=8`"),
        ("[net]", "[yolo]", 1, "starts with [net], not [yolo]"),
        ("[convolutional]", "[convolutional", 6, "lacks its closing"),
        ("[convolutional]", "[convolutoinal]", 6, "Did you mean `convolutional`?"),
        ("filters=4", "filters=four", 7, "filters=four is not a number"),
        ("filters=4", "filters=0", 7, "must be at least 1"),
        ("width=8", "widht=8", 2, "needs `width=`. Is `widht` a misspelling?"),
        ("width=8", "", 1, "[net] needs `width=`."),
        ("leaky", "mishs", 9, "activation=mishs is unknown. Did you mean `mish`?"),
        ("size=3", "size=9", 6, "which is empty"),
        (CLEAN[CLEAN.index("[conv") :], "", 1, "no layers"),
        (CLEAN, " \n", None, "is empty"),
    ],
)
def test_errors_name_the_line(old, new, line, words):
    with pytest.raises(d2t.ModelError) as caught:
        load(CLEAN.replace(old, new))
    assert words in caught.value.message
    assert (caught.value.file, caught.value.line) == ("<cfg>", line)


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("size=3", "size=3\nbatch_normalise=1", 9, "Did you mean `batch_normalize`?"),
        ("width=8", "width=8\nletterbox=1", 3, "Did you mean `letter_box`?"),
        ("size=3", "size=3\nstride=", 9, "`stride=` is not `key=value`"),
        ("size=3", "Size=3", 8, "`Size` is read as `size`, but Darknet"),
        ("leaky", "Leaky", 9, "Darknet needs lower case and runs relu"),
        ("leaky", "leaky # x", 9, "Darknet takes the comment as part of the name"),
    ],
)
def test_warnings_name_the_line_and_change_nothing(old, new, line, words, caplog):
    model = load(CLEAN.replace(old, new))
    (warning,) = model.warnings
    assert warning.startswith(f"<cfg>:{line}: ") and words in warning
    assert caplog.messages == [warning]
    assert model.layers == load(CLEAN).layers


def test_training_keys_are_quiet():
    text = CLEAN.replace("width", "B1=.9\nmosaic=1\nwidth") + "stopbackward=1\n"
    assert load(text + "[dropout]\nprobability=.5").warnings == ()


def test_silu_is_swish_with_one_warning():
    model = load(CLEAN + "[conv]\nactivation=silu\n" * 3)
    assert model.layers[-1].activation == "swish"
    (warning,) = model.warnings
    assert "Darknet itself would run relu. (Likewise on 2 more lines.)" in warning


def test_warnings_are_bounded():
    assert len(load(CLEAN + "".join(f"key{n}=1\nline{n}\n" for n in range(999))).warnings) == 20


def test_an_error_shows_the_misspelling_behind_it():
    with pytest.raises(d2t.ModelError, match=r"(?s)needs 6 input.*<cfg>:7: .*mean `filters`"):
        load(CLEAN.replace("filters=4", "filtrs=6") + "[yolo]\nclasses=1\nanchors=1,1")
