"""The `darknet2trt` program: the command line, in a process of its own."""

import atexit
import os
import sys
from contextlib import suppress


def start() -> None:
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # First, so that it runs after every other exit handler.
    if {"-", "--json=-"} & set(sys.argv):
        _reserve_stdout()
    from darknet2trt.cli import main

    try:
        main()
    except SystemExit as leaving:
        statuses += [leaving.code] if isinstance(leaving.code, int) else []
        raise


def _reserve_stdout() -> None:
    """NVIDIA's decoder prints its complaints to standard output, where the JSON goes."""
    sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding)
    os.dup2(2, 1)


def _leave(statuses: list[int]) -> None:
    """Skips the taking apart of TensorRT and CUDA, which is slow and frees nothing that ending
    the process does not."""
    if statuses and "cuda.bindings.driver" in sys.modules:
        with suppress(OSError):  # Python's own exit then reports it.
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(statuses[0])


if __name__ == "__main__":
    start()
