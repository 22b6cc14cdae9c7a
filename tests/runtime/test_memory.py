import subprocess
import sys

import pytest

from tests.support import ROOT

CYCLES = """
import os, sys, pynvml, darknet2trt as d2t
from darknet2trt import devices
from darknet2trt.demo import CFG, scenes
from darknet2trt.engines.build import Recipe, cached_engine
from darknet2trt.runtime.session import LoadedEngine

def used():
    pynvml.nvmlInit()
    processes = pynvml.nvmlDeviceGetComputeRunningProcesses(pynvml.nvmlDeviceGetHandleByIndex(0))
    return next(p.usedGpuMemory for p in processes if p.pid == os.getpid())

def growth(cycle):
    for _ in range(5):
        cycle()
    before = used()
    for _ in range(200):
        cycle()
    return used() - before

def detector():
    with d2t.Detector(model, device="cuda") as detect:
        assert len(detect(frame)) == 7

model, frame = d2t.load(CFG), next(scenes.clip(1))[0]
ours = growth(detector)
with devices.select("cuda") as gpu:
    engine = LoadedEngine(cached_engine(model, Recipe(fixed_batch=True), gpu))
    print(ours, growth(engine.new_context))
"""
PAGE = 2 << 20  # The driver counts memory in these.


@pytest.mark.gpu
def test_200_open_and_close_cycles_keep_no_gpu_memory_of_ours():
    """TensorRT-RTX itself keeps some kilobytes of each context, so that is the baseline."""
    pytest.importorskip("pynvml")  # It tells this process's memory from that of other tests.
    done = subprocess.run([sys.executable, "-c", CYCLES], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    ours, bare_contexts = map(int, done.stdout.split())
    print(f"grew by {ours >> 20} MiB; bare contexts by {bare_contexts >> 20} MiB")
    assert ours <= bare_contexts + PAGE
