"""The CUDA driver's calls, on host memory. Work runs at once, unless it is being captured."""

import ctypes
import functools
import itertools
import re
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
from cuda.bindings import driver as real

from darknet2trt.cuda import driver
from darknet2trt.support.files import shipped

CONTEXT = 77
_WITHOUT_BARRIERS = (
    "preprocess",
    "to_bgr",
    "to_i420",
    "planes_to_bgr",
    "find_candidates",
    "decode_distances",
    "decode_offsets",
)


@functools.cache
def build_library(source, folder):
    path = shipped("plugins") / f"{source}.cu"
    lines = [f'#include "{Path(__file__).with_name("cuda_on_cpu.h")}"', f'#include "{path}"']
    for name in re.findall(
        r"__global__ void (?:__launch_bounds__\([\w, ]+\)\s+)?(\w+)", path.read_text()
    ):
        barriers = int(name not in _WITHOUT_BARRIERS)
        lines += [
            f'extern "C" void run_{name}(unsigned* sizes, void** values)',
            f"{{ launch({name}, sizes, values, {barriers}); }}",
            f'extern "C" int sizes_{name}(int* s) {{ return argument_sizes({name}, s); }}',
        ]
    library = folder / f"{source}.so"
    flags = ["-O1", "-std=c++17", "-shared", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing"]
    command = ["g++", *flags, "-x", "c++", "-", "-o", library]
    subprocess.run(command, input="\n".join(lines).encode(), check=True)
    return ctypes.PyDLL(str(library))  # It keeps the GIL, so one kernel runs at a time.


def view(pointer, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(pointer), dtype).reshape(shape)


def _succeeds(method):
    return lambda *arguments: (0, method(*arguments))


class Driver:
    CUDA_VERSION = real.CUDA_VERSION
    CUdevice_attribute = real.CUdevice_attribute
    CUpointer_attribute = real.CUpointer_attribute
    CUstreamCaptureMode = real.CUstreamCaptureMode

    def __init__(self):
        self.allocations, self._captures, self._graphs = {}, {}, {}
        self._events, self._recorded_in, self.pinned = {}, {}, set()
        self._handles, self._thread = itertools.count(1000), threading.local()

    @functools.cached_property
    def gpu(self):
        return driver._gpus.setdefault(CONTEXT, driver.Gpu(0, CONTEXT))

    def enqueue(self, stream, work):
        assert self._contexts(), "no context is current"
        self._captures[stream].append(work) if stream in self._captures else work()

    def _contexts(self):
        return vars(self._thread).setdefault("contexts", [])

    def c_function(self, name, arguments):
        return lambda *values: getattr(self, name)(*values)[0]

    def cuInit(self, flags):
        return (real.CUresult.CUDA_SUCCESS,)

    cuDriverGetVersion = _succeeds(lambda self: self.CUDA_VERSION)
    cuDeviceGetCount = _succeeds(lambda self: 1)
    cuDeviceGet = _succeeds(lambda self, index: index)
    cuDeviceTotalMem = _succeeds(lambda self, device: 8 << 30)
    cuDeviceGetName = _succeeds(lambda *_: b"Emulated GPU\0")
    cuDeviceGetAttribute = _succeeds(lambda _, which, __: 8 if "MAJOR" in which.name else 6)
    cuCtxPushCurrent = _succeeds(lambda self, context: self._contexts().append(context))
    cuCtxPopCurrent = _succeeds(lambda self, *_: self._contexts().pop())
    cuCtxGetCurrent = _succeeds(lambda self: self._contexts()[-1])
    cuStreamCreate = _succeeds(lambda self, flags: next(self._handles))
    cuStreamDestroy = cuGraphDestroy = _succeeds(lambda *_: None)
    cuStreamSynchronize = _succeeds(lambda self, stream: self.enqueue(None, lambda: None))
    cuStreamQuery = cuStreamSynchronize
    cuModuleLoadData = _succeeds(lambda self, library: library)
    cuModuleGetFunction = _succeeds(lambda self, library, name: (library, name.decode()))

    @_succeeds
    def cuMemAlloc(self, size):
        memory = np.full(size + 256, 0xFF, np.uint8)  # NaN, to show reads of what was never written
        pointer = memory.ctypes.data + -memory.ctypes.data % 256
        self.allocations[pointer] = memory
        return pointer

    cuMemGetInfo = _succeeds(lambda self: 8 << 30)
    cuMemAllocHost = cuMemAlloc
    cuMemFree = cuMemFreeHost = _succeeds(lambda self, pointer: self.allocations.pop(pointer))

    cuMemHostRegister = _succeeds(lambda self, pointer, size, _: self.pinned.add(pointer))
    cuMemHostUnregister = _succeeds(lambda self, pointer: self.pinned.remove(pointer))

    def copy(self, to, source, size, stream):
        self.enqueue(stream, lambda: ctypes.memmove(to, source, size))

    cuMemcpyAsync = cuMemcpyHtoDAsync = cuMemcpyDtoHAsync = _succeeds(copy)

    @_succeeds
    def cuMemsetD8Async(self, pointer, value, size, stream):
        self.enqueue(stream, lambda: ctypes.memset(pointer, value, size))

    @_succeeds
    def cuLaunchKernel(self, function, *rest):
        (library, name), (*sizes, _, stream, addresses, _) = function, rest
        lengths = (ctypes.c_int * 16)()
        count = library[f"sizes_{name}"](lengths)
        given = (ctypes.c_void_p * count).from_address(addresses)
        copies = [
            ctypes.create_string_buffer(ctypes.string_at(*x))
            for x in zip(given, lengths[:count], strict=True)
        ]

        def run():
            values = (ctypes.c_void_p * count)(*map(ctypes.addressof, copies))
            library[f"run_{name}"]((ctypes.c_uint * 6)(*sizes), values)

        self.enqueue(stream, run)

    @_succeeds
    def cuMemcpyPeerAsync(self, to, to_context, source, source_context, size, stream):
        self.copy(to, source, size, stream)

    @_succeeds
    def cuPointerGetAttribute(self, which, pointer):
        return CONTEXT if which.name.endswith("CONTEXT") else 0

    @_succeeds
    def cuEventRecord(self, event, stream):
        self._events[event] = time.perf_counter()
        self._recorded_in[event] = self._captures.get(stream)

    @_succeeds
    def cuStreamWaitEvent(self, stream, event, flags):
        """A stream that waits for a captured one joins the capture."""
        if (capture := self._recorded_in.pop(event, None)) is not None:
            self._captures[stream] = capture

    @_succeeds
    def cuStreamEndCapture(self, stream):
        capture = self._captures[stream]
        for joined in [x for x, its in self._captures.items() if its is capture]:
            del self._captures[joined]
        return capture

    cuEventSynchronize = _succeeds(lambda *_: None)
    cuEventCreate = _succeeds(lambda self, flags: next(self._handles))
    cuEventDestroy = _succeeds(lambda self, event: self._events.pop(event, None))
    cuEventElapsedTime = _succeeds(lambda self, a, b: 1000 * (self._events[b] - self._events[a]))

    cuStreamBeginCapture = _succeeds(lambda self, stream, _: self._captures.update({stream: []}))
    cuGraphLaunch = _succeeds(lambda self, graph, _: [work() for work in self._graphs[graph]])
    cuGraphExecDestroy = _succeeds(lambda self, graph: self._graphs.pop(graph))

    @_succeeds
    def cuGraphInstantiate(self, graph, flags):
        self._graphs[handle := next(self._handles)] = graph
        return handle


Driver.INSTANCE = Driver()
