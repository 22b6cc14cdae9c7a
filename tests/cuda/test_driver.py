import numpy as np
import pytest

from darknet2trt.cuda import driver
from darknet2trt.runtime import devices


@pytest.mark.gpu
@pytest.mark.parametrize("earlier_jobs", [0, 100], ids=["while it polls", "long after"])
def test_synchronize_soon_waits_for_the_work(earlier_jobs):
    with devices.select("cuda"):
        stream, ballast, arrived = driver.Stream(), driver.Memory(1 << 28), driver.Pinned(4)
        sent = driver.Memory.of(np.arange(1, 5, dtype=np.uint8))
        for _ in range(earlier_jobs):
            stream.zero(ballast)
        stream.copy(arrived.pointer, sent.pointer, 4)
        stream.synchronize_soon()
        assert arrived.bytes.tolist() == [1, 2, 3, 4]
