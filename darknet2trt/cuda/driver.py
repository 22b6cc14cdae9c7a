"""GPUs and the things that live on them, over the CUDA driver API.

We work in each GPU's primary context, which PyTorch and CuPy share, and make it current only
inside `with gpu:`. So calls work from any thread and leave the caller's context as it was.
"""

from __future__ import annotations

import ctypes
import functools
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from darknet2trt.errors import DeviceError
from darknet2trt.graph import Array
from darknet2trt.support import process

_NON_BLOCKING = 1  # CU_STREAM_NON_BLOCKING
_NO_TIMING = 2  # CU_EVENT_DISABLE_TIMING
_POLLS = 16  # of a stream, before it is waited for
_ADVICE = {
    "CUDA_ERROR_OUT_OF_MEMORY": " The GPU's memory is full: use a smaller batch or network size.",
    "CUDA_ERROR_NOT_INITIALIZED": " CUDA does not survive fork(): start workers with `spawn`.",
}


@functools.cache
def api() -> Any:
    from cuda.bindings import driver

    return driver


def call(name: str, *arguments: Any) -> Any:
    """Calls the driver, and returns what follows the status."""
    status, *results = getattr(api(), name)(*arguments)
    if status:
        raise _failure(name, status)
    return results[0] if results else None


def _failure(name: str, status: Any) -> DeviceError:
    return DeviceError(f"{name} failed with {status.name}.{_ADVICE.get(status.name, '')}")


def _call_quickly(name: str, *arguments: int) -> None:
    """For the calls of every frame or batch that only queue work, and so need not free the GIL."""
    if status := _holding_the_gil(name, len(arguments))(*arguments):
        raise _failure(name, api().CUresult(status))


@functools.cache
def _holding_the_gil(name: str, arguments: int) -> Callable[..., int]:
    address = call("cuGetProcAddress", name.encode(), 12000, 0)
    return process.holding_the_gil(int(address), arguments)


class Gpu:
    """One CUDA context. Get it from `primary` or `current`."""

    def __init__(self, index: int, context: int) -> None:
        self.index, self.context = index, context
        self._handle = call("cuDeviceGet", index)
        self.name: str = call("cuDeviceGetName", 256, self._handle).split(b"\0")[0].decode()
        major, minor = (self.attribute(f"COMPUTE_CAPABILITY_{x}") for x in ("MAJOR", "MINOR"))
        self.capability = 10 * major + minor

    def __str__(self) -> str:
        return f"{self.name} (sm_{self.capability})"

    def __enter__(self) -> Gpu:
        _call_quickly("cuCtxPushCurrent", self.context)
        return self

    def __exit__(self, *exception: object) -> None:
        _holding_the_gil("cuCtxPopCurrent", 1)(0)

    @functools.cached_property
    def memory(self) -> int:
        """Its bytes in all."""
        return int(call("cuDeviceTotalMem", self._handle))

    def attribute(self, name: str) -> int:
        which = getattr(api().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call("cuDeviceGetAttribute", which, self._handle))


_gpus: dict[int, Gpu] = {}  # by context


@functools.cache
def primary(index: int) -> Gpu:
    context = int(call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", index)))
    return _gpus.setdefault(context, Gpu(index, context))


def current() -> Gpu:
    """The calling thread's context, which inside a plugin may be the host program's own."""
    context = int(call("cuCtxGetCurrent"))
    if context not in _gpus:
        _gpus[context] = Gpu(int(call("cuCtxGetDevice")), context)
    return _gpus[context]


class _Resource:
    """Made in the current context. Freed by `close`, or when nothing refers to it any more."""

    def __init__(self, handle: Any, destroy: str) -> None:
        self.handle = int(handle)
        self.close = weakref.finalize(self, _destroy, current().context, destroy, self.handle)
        self.close.atexit = False  # The driver may be gone by then, and frees everything itself.


def _destroy(context: int, function: str, handle: int) -> None:
    driver = api()
    if not driver.cuCtxPushCurrent(context)[0]:
        getattr(driver, function)(handle)
        driver.cuCtxPopCurrent()


class Memory(_Resource):
    """GPU memory."""

    def __init__(self, size: int) -> None:
        super().__init__(call("cuMemAlloc", max(size, 1)), "cuMemFree")
        self.pointer, self.size = self.handle, size

    @staticmethod
    def of(array: Array) -> Memory:
        memory, stream = Memory(array.nbytes), Stream()
        stream.upload(memory.pointer, array)
        stream.synchronize()
        return memory


class Pinned(_Resource):
    """Page-locked host memory. Kernels reach it through the same pointer."""

    def __init__(self, size: int) -> None:
        super().__init__(call("cuMemAllocHost", size), "cuMemFreeHost")
        self.pointer, self.size = self.handle, size
        self.bytes = np.ctypeslib.as_array((ctypes.c_ubyte * size).from_address(self.pointer))
        self.bytes[:] = 0


class Event(_Resource):
    def __init__(self, timing: bool = False) -> None:
        super().__init__(call("cuEventCreate", 0 if timing else _NO_TIMING), "cuEventDestroy")

    def record(self, stream: int) -> None:
        call("cuEventRecord", self.handle, stream)

    def synchronize(self) -> None:
        call("cuEventSynchronize", self.handle)

    def milliseconds_since(self, start: Event) -> float:
        return float(call("cuEventElapsedTime", start.handle, self.handle))


class Stream(_Resource):
    def __init__(self) -> None:
        super().__init__(call("cuStreamCreate", _NON_BLOCKING), "cuStreamDestroy")

    def synchronize(self) -> None:
        call("cuStreamSynchronize", self.handle)

    def synchronize_soon(self) -> None:
        """For work that takes microseconds. It polls first, which keeps the GIL."""
        is_busy = _holding_the_gil("cuStreamQuery", 1)
        if all(is_busy(self.handle) for _ in range(_POLLS)):
            self.synchronize()

    def wait(self, event: Event) -> None:
        call("cuStreamWaitEvent", self.handle, event.handle, 0)

    def copy(self, to: int, source: int, size: int) -> None:
        """Between any two of GPU and pinned memory."""
        _call_quickly("cuMemcpyAsync", to, source, size, self.handle)

    def zero(self, memory: Memory) -> None:
        call("cuMemsetD8Async", memory.pointer, 0, memory.size, self.handle)

    def upload(self, to: int, array: Array) -> None:
        """From ordinary memory, which the driver has read by the time this returns."""
        array = np.ascontiguousarray(array)
        call("cuMemcpyHtoDAsync", to, array.ctypes.data, array.nbytes, self.handle)

    def download(self, source: int, shape: tuple[int, ...], dtype: Any) -> Array:
        array = np.empty(shape, dtype)
        call("cuMemcpyDtoHAsync", array.ctypes.data, source, array.nbytes, self.handle)
        self.synchronize()
        return array

    def capture(self, enqueue: Callable[[], object]) -> Replay:
        """What `enqueue` puts on this stream, as a CUDA graph.

        It fails if any thread waits for the whole device meanwhile, as PyTorch may.
        """
        # Relaxed, because the garbage collector may free GPU memory at any moment.
        mode = api().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        call("cuStreamBeginCapture", self.handle, mode)
        try:
            enqueue()
        finally:
            graph = call("cuStreamEndCapture", self.handle)
        try:
            return Replay(call("cuGraphInstantiate", graph, 0), "cuGraphExecDestroy")
        finally:
            call("cuGraphDestroy", graph)


class Replay(_Resource):
    """A captured CUDA graph."""

    def launch(self, stream: Stream) -> None:
        _call_quickly("cuGraphLaunch", self.handle, stream.handle)
