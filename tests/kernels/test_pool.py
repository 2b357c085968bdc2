import weakref

import numpy as np
import pytest

from scratchnet.kernels import release_memory
from scratchnet.kernels.arrays import memory, pool
from scratchnet.kernels.arrays.pool import Pool, allocate_on_host
from scratchnet.ops._fast.matrix.tables import Axes, table

BYTE = np.dtype(np.uint8)


def test_live_arrays_never_overlap_and_all_memory_comes_back(monkeypatch):
    monkeypatch.setattr(pool, "LEAST_SEGMENT", 4096)
    rng, memory, live = np.random.default_rng(0), Pool(allocate_on_host), []
    for stamp in range(2000):
        live.append((stamp % 256, memory.empty((int(rng.integers(5000)),), BYTE)[::-1]))
        live[-1][1][...] = stamp % 256
        assert live[-1][1].base.ctypes.data % 64 == 0
        while rng.random() < len(live) / 40:
            expected, array = live.pop(rng.integers(len(live)))
            assert (array == expected).all()
    live = array = None
    memory.release()
    assert (memory.held, memory.gaps) == (0, [])


def test_neighbouring_gaps_serve_a_larger_array():
    memory = Pool(allocate_on_host)
    halves = [memory.empty((1000,), BYTE) for _ in range(2)]
    last, address = memory.empty((1,), BYTE), halves[0].ctypes.data
    del halves
    assert memory.empty((2000,), BYTE).ctypes.data == address < last.ctypes.data


def test_when_memory_is_short_it_asks_for_no_more_than_it_needs():
    def allocate(size):
        if size > 10_000:
            raise MemoryError
        return allocate_on_host(size)

    memory = Pool(allocate)
    kept = memory.empty((5000,), BYTE)
    with pytest.raises(MemoryError):
        memory.empty((20_000,), BYTE)
    assert kept.size <= memory.held < 10_000


def test_tables_stay_within_their_budget(monkeypatch):
    monkeypatch.setattr(memory, "BUDGET", 10_000)
    made = [weakref.ref(table(Axes((500 + i,), (1,)), "cpu")) for i in range(10)]
    assert 1 <= sum(kept() is not None for kept in made) <= 2
    release_memory()
    assert all(kept() is None for kept in made)
