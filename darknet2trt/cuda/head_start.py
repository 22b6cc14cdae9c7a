"""Starts the GPU while Python is still importing. It needs only the standard library."""

import ctypes
import re
import sys
import threading


def start_gpu(device: str) -> None:
    """Makes the primary context in the background, which takes about as long as our imports.

    Failures are left for `devices.select`, which repeats these calls and explains them.
    """
    if match := re.fullmatch(r"auto|cuda(?::(\d{1,4}))?", device):
        threading.Thread(target=_make_context, args=(int(match[1] or 0),)).start()


def _make_context(index: int) -> None:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return
    device, context = ctypes.c_int(), ctypes.c_void_p()
    if not driver.cuInit(0) and not driver.cuDeviceGet(ctypes.byref(device), index):
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
