import logging
import sys
from typing import NamedTuple

import pytest

from darknet2trt.cli import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(capfd, monkeypatch, tmp_path):
    """Runs the command line in this process, in `tmp_path`."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["darknet2trt", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return Ran(ending.value.code, *capfd.readouterr())

    monkeypatch.chdir(tmp_path)
    logger = logging.getLogger("darknet2trt")
    monkeypatch.setattr(logger, "handlers", list(logger.handlers))
    level = logger.level
    yield run
    logger.setLevel(level)
