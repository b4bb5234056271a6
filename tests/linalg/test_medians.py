import numpy as np
import pytest

from clearcube.linalg.medians import median, median_present, robust_spread


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_the_median_of_an_odd_count_is_numpys(axis):
    values = np.random.default_rng(0).normal(size=(7, 11))
    np.testing.assert_array_equal(median(values, axis), np.median(values, axis))


def test_the_spread_of_gaussian_noise_ignores_a_few_outliers():
    values = np.random.default_rng(1).normal(0, [1, 5], (20_000, 2))
    values[::200] = 1e6
    assert robust_spread(values, axis=0) == pytest.approx([1, 5], rel=0.03)


def test_the_median_of_those_present_leaves_the_others_out():
    rng = np.random.default_rng(2)
    values, present = rng.random((30, 25)), rng.random((30, 25)) < 0.6
    expected = [
        np.quantile(row[there], 0.5, method="higher") for row, there in zip(values, present, strict=True)
    ]
    np.testing.assert_array_equal(median_present(values * present, present), expected)
