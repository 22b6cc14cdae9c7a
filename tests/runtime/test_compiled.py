from unittest.mock import MagicMock

import pytest

from darknet2trt.runtime import compiled


@pytest.fixture
def config(monkeypatch, tmp_path):
    monkeypatch.setenv("DARKNET2TRT_CACHE", str(tmp_path))
    monkeypatch.setattr(compiled, "driver", MagicMock(call=lambda name: 13000))
    made = MagicMock()
    made.create_runtime_cache.return_value.serialize.return_value = b"kernels"
    yield made
    compiled.kernels_of.cache_clear()


def open_engine(config, batch):
    kernels = compiled.kernels_of("plan", "gpu")
    kernels.attach(config)
    with kernels.compiling(batch):
        pass


def test_a_process_reads_a_cache_once_and_writes_it_once_for_each_batch_size(config):
    cache = config.create_runtime_cache.return_value
    for batch in (1, 1, 8, 1, 8):
        open_engine(config, batch)
    assert (config.create_runtime_cache.call_count, cache.serialize.call_count) == (1, 2)
    assert config.set_runtime_cache.call_count == 5 and not cache.deserialize.called

    compiled.kernels_of.cache_clear()  # as in the next process
    for _ in range(3):
        open_engine(config, 1)
    cache.deserialize.assert_called_once_with(b"kernels")
