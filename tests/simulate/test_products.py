import numpy as np
import pytest
from scipy import ndimage, stats

from clearcube.simulate import (
    DetectorGains,
    ObliqueStripes,
    Panels,
    Poisson,
    Resampled,
    UnevenDetectors,
    add_noise,
)

# Large enough to be made in several blocks of rows.
CLEAN = np.random.default_rng(0).uniform(0.01, 1, (120, 100, 40))
CLEAN[0, 0, 0] = 1


def noise_of(model):
    return add_noise(CLEAN, model) - CLEAN


def correlations(noise):
    """With the neighbours below, to the right, on both diagonals and in the next band."""
    shifts = [(1, 0, 0), (0, 1, 0), (1, 1, 0), (1, -1, 0), (0, 0, 1)]
    return [np.mean(noise * np.roll(noise, shift, (0, 1, 2))) / noise.var() for shift in shifts]


def turned_by_scipy(planes, degrees, zoom, order):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    matrix = np.array([[cos, -sin], [sin, cos]]) / zoom
    return np.dstack(
        [ndimage.affine_transform(plane, matrix, 100, (120, 100), order=order) for plane in planes]
    )


@pytest.mark.parametrize(("order", "interpolation"), [(0, "nearest"), (1, "bilinear")])
def test_resampled_noise_is_like_white_noise_that_scipy_resampled(order, interpolation):
    noise = noise_of(Resampled(0.1, 1.5, 20, interpolation))
    expected = turned_by_scipy(np.random.default_rng(0).normal(0, 0.1, (40, 250, 250)), 20, 1.5, order)
    assert correlations(noise) == pytest.approx(correlations(expected), abs=0.015)
    assert stats.ks_2samp(noise.ravel(), expected.ravel()).statistic < 0.01
    # No seam where two blocks meet.
    assert np.mean(noise[1:] * noise[:-1], axis=(1, 2)).min() > 0.6 * np.mean(noise[1:] * noise[:-1])


def test_oblique_stripes_are_like_columns_that_scipy_turned():
    noise = noise_of(ObliqueStripes(0.1, 30))
    columns = np.random.default_rng(0).normal(0, 0.1, (40, 1, 300)).repeat(300, axis=1)
    expected = turned_by_scipy(columns, 30, 1, order=1)
    assert correlations(noise) == pytest.approx(correlations(expected), abs=0.04)
    assert noise.std() == pytest.approx(expected.std(), rel=0.04)


def test_poisson_noise_gives_whole_counts_with_the_mean_as_their_variance():
    counts = 5 * add_noise(CLEAN, Poisson(5))
    np.testing.assert_allclose(counts, counts.round(), atol=1e-9)
    fit = stats.linregress(5 * CLEAN.ravel(), (counts - 5 * CLEAN).ravel() ** 2)
    assert (fit.slope, fit.intercept, counts.mean()) == pytest.approx((1, 0, 5 * CLEAN.mean()), abs=0.03)


def test_columns_get_their_levels():
    levels = np.log(noise_of(UnevenDetectors(0.02, 0.5)).std(axis=(0, 2)) / 0.02)
    assert (levels.mean(), levels.std()) == pytest.approx((0, 0.5), abs=0.12)
    levels = noise_of(Panels((0.01, 0.05, 0.02, 0.03))).std(axis=(0, 2))
    np.testing.assert_allclose(levels, np.repeat([0.01, 0.05, 0.02, 0.03], 25), rtol=0.05)


def test_gains_multiply_the_value_and_its_pedestal():
    errors = noise_of(DetectorGains(0.05, shared=0.8, pedestal=0.3)) / (CLEAN + 0.3)
    assert np.ptp(errors, axis=0).max() < 1e-6
    assert errors.std() == pytest.approx(0.05, rel=0.15)
    assert errors[0].mean(axis=1).var() / errors.var() == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Poisson(0), "counts"),
        (Panels(()), "each panel"),
        (DetectorGains(shared=2), "shared"),
        (ObliqueStripes(degrees=np.nan), "degrees"),
        (Resampled(zoom=0), "zoom"),
        (Resampled(interpolation="cubic"), "'nearest' or 'bilinear'"),
    ],
)
def test_a_bad_parameter_is_named(model, message):
    with pytest.raises(ValueError, match=message):
        add_noise(CLEAN[:4], model)
