import weakref

import numpy as np

from clearcube.engine.threads import by_blocks, in_order, parallel_map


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
