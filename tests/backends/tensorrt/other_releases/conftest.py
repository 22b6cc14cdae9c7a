import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def releases():
    """The folder in which `make test-plugins` installs other releases of TensorRT."""
    if not (folder := os.environ.get("DARKNET2TRT_OTHER_TENSORRT")):
        pytest.skip("needs other releases of TensorRT: run `make test-plugins`")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def shared_library(releases, tmp_path_factory):
    """Compiles C source into a library of a given name. All go in one folder."""
    folder = tmp_path_factory.mktemp("libraries")

    def make(name, source, *flags):
        command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", folder / name]
        subprocess.run([*command, "-xc", "-", "-xnone", *flags], input=source.encode(), check=True)
        return folder / name

    return make
