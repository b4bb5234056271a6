import array_api_strict
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes, arrays, from_dtype

from clearcube.engine.arrays import to_host
from clearcube.engine.reductions import band_any, band_count, band_max, pixel_count

SHAPES = array_shapes(min_dims=2, max_dims=3, max_side=9)


@pytest.mark.parametrize("placed", [np.asarray, np.asfortranarray, array_api_strict.asarray])
@settings(derandomize=True, max_examples=40, deadline=None)
@given(mask=arrays(bool, SHAPES))
def test_masks_reduce_as_numpy_reduces_them(placed, mask):
    np.testing.assert_array_equal(to_host(band_any(placed(mask))), mask.any(axis=-1))
    np.testing.assert_array_equal(to_host(band_count(placed(mask))), mask.sum(axis=-1))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@settings(derandomize=True, max_examples=40, deadline=None)
@given(values=arrays("f4", SHAPES, elements=from_dtype(np.dtype("f4"), allow_nan=False)))
def test_the_largest_size_is_numpys(dtype, values):
    sizes = np.abs(values).astype(dtype)[..., ::-1]
    np.testing.assert_array_equal(band_max(sizes), sizes.max(axis=-1))


def test_counts_do_not_wrap_in_a_narrow_type():
    mask = np.random.default_rng(0).random((300, 300, 3)) < [0.1, 0.9, 1]
    np.testing.assert_array_equal(pixel_count(mask), mask.sum(axis=(0, 1)))


def test_a_mask_that_is_broadcast_or_has_no_pixels_reduces_too():
    lines = np.broadcast_to(np.eye(4, 5, dtype=bool)[:, 1:], (3, 4, 4))
    np.testing.assert_array_equal(band_any(lines), lines.any(axis=2))
    assert band_any(np.zeros((0, 7), bool)).shape == (0,)
