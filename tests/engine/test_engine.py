import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from clearcube.engine.threads import by_blocks, in_order, parallel_map, single_threaded_blas


def test_blocks_are_joined_in_order():
    cube = np.random.default_rng(0).random((300, 50, 40))
    doubled, sums = by_blocks(lambda block: (2 * block, block.sum(axis=2)), cube)
    np.testing.assert_array_equal(doubled, 2 * cube)
    np.testing.assert_allclose(sums, cube.sum(axis=2))


def test_maps_nest_and_keep_nothing_alive():
    def inner(count):
        array = np.arange(count)
        assert parallel_map(lambda index: array[index], range(count)) == list(range(count))
        return weakref.ref(array)

    assert not any(array() is not None for array in in_order(inner, range(2, 30), ahead=8))


def test_blas_threads_come_back_after_an_error():
    before = [library["num_threads"] for library in threadpool_info()]
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda number: 1 / number, [1, 0, 2])
    assert [library["num_threads"] for library in threadpool_info()] == before


def test_blas_is_held_to_one_thread_whichever_thread_asks():
    def held():
        with single_threaded_blas():
            return min(library["num_threads"] for library in threadpool_info())

    assert held() == 1
    with ThreadPoolExecutor(1) as other:
        assert other.submit(held).result() == 1
