import functools
import sys
from types import SimpleNamespace

import pytest

import darknet2trt as d2t
from darknet2trt.backends.tensorrt import library


@pytest.fixture
def install(monkeypatch):
    """Makes it seem that just these packages are installed, at these versions."""
    monkeypatch.delenv("DARKNET2TRT_TENSORRT", raising=False)
    monkeypatch.setattr(library, "_load", functools.cache(library._load.__wrapped__))

    def only(**versions):
        for name in library.PACKAGES:
            module = SimpleNamespace(__spec__=name, __version__=versions.get(name), ILogger=object)
            monkeypatch.setitem(sys.modules, name, module if name in versions else None)

    return only


def test_full_tensorrt_comes_first_unless_the_environment_says_otherwise(install, monkeypatch):
    install(tensorrt="10.3.0", tensorrt_rtx="1.6.1.120")
    assert str(library.installed()) == "TensorRT 10.3.0"
    monkeypatch.setenv("DARKNET2TRT_TENSORRT", " TensorRT-RTX")
    assert str(library.installed()) == "TensorRT-RTX 1.6.1.120"
    monkeypatch.setenv("DARKNET2TRT_TENSORRT", "trt")
    with pytest.raises(d2t.Error, match="must be one of tensorrt, tensorrt_rtx"):
        library.installed()


def test_an_old_tensorrt_gives_way_to_rtx(install):
    install(tensorrt="8.6.1", tensorrt_rtx="1.6.1.120")
    assert library.installed().rtx


@pytest.mark.parametrize(
    ("versions", "message"),
    [({}, "not installed.*pip install tensorrt"), ({"tensorrt": "10.2.0"}, "too old.*10.3")],
)
def test_no_usable_tensorrt(install, versions, message):
    install(**versions)
    with pytest.raises(d2t.DeviceError, match=message):
        library.installed()
