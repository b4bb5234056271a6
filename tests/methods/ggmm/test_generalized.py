from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from clearcube.methods.ggmm import generalized
from clearcube.methods.ggmm.generalized import Histogram, Limits, NoiseMixture

seeded = settings(derandomize=True, deadline=None, max_examples=30)
shapes, sigmas = st.floats(0.5, 10), st.floats(0.3, 5)
LIMITS = Limits(0.1, 0.5, 10)
NO_IMPULSES = np.array([[0.0, 1.0]])


def single(sigma, shape):
    return NoiseMixture(np.ones((1, 1)), np.array([sigma]), np.array([shape]), NO_IMPULSES)


def scipys(sigma, shape):
    return stats.gennorm(shape, scale=sigma / stats.gennorm(shape).std())


def binned(noise):
    return Histogram.of(generalized.count_sizes(noise.reshape(len(noise), -1), None, noise[0].size))


def fitted(noise):
    return generalized.fit_mixture(generalized.initial_mixture(4, noise[0].size, 0.0), binned(noise), LIMITS)


@seeded
@given(sigma=sigmas, shape=shapes)
def test_the_density_is_scipys_with_standard_deviation_sigma(sigma, shape):
    points = sigma * np.linspace(0, 1.5, 9)
    mixture, expected = single(sigma, shape), scipys(sigma, shape)
    np.testing.assert_allclose(mixture.densities(points)[:, 0], expected.pdf(points), rtol=1e-9)
    np.testing.assert_allclose(
        np.log(mixture.misfit(points[None] + 1e-9).density[0]), expected.logpdf(points), atol=1e-3
    )


@seeded
@given(sigma=sigmas, shape=shapes)
def test_the_shapes_derivatives_match_finite_differences(sigma, shape):
    sizes = np.abs(np.random.default_rng(0).standard_normal(50))
    responsibilities, step = np.full((50, 1), 1 / 50), 1e-4
    low, middle, high = (scipys(sigma, shape + offset).logpdf(sizes).mean() for offset in (-step, 0, step))
    first, second = generalized.shape_derivatives(single(sigma, shape), sizes, responsibilities)
    assert first[0] == pytest.approx((high - low) / (2 * step), rel=1e-5, abs=1e-7)
    assert second[0] == pytest.approx((high - 2 * middle + low) / step**2, rel=1e-3, abs=1e-5)


@seeded
@given(narrow=shapes, wide=shapes)
def test_the_slope_is_the_derivative_of_the_loss(narrow, wide):
    mixture = NoiseMixture(
        np.array([[0.8, 0.2], [0.1, 0.9]]),
        np.array([1.0, 4.0]),
        np.array([narrow, wide]),
        np.array([[0, 1], [0.5, 9]]),
        blur=0.04,
    )
    points, step = np.linspace([-30, -30], [30, 30], 241), 1e-6
    expected = np.log(mixture.misfit(points - step).density / mixture.misfit(points + step).density) / (
        2 * step
    )
    np.testing.assert_allclose(mixture.misfit(points).slope, expected, rtol=1e-4, atol=1e-6)


@seeded
@given(shape=shapes, seed=st.integers(0, 100))
def test_no_em_step_lowers_the_penalised_likelihood(shape, seed):
    noise = scipys(1, shape).rvs(2000, random_state=seed) * np.repeat([1, 5], [1800, 200])
    histogram = binned(noise.reshape(4, -1).T)
    mixture, scores = generalized.initial_mixture(3, 4, 0.0), []
    for _ in range(20):
        mixture = generalized.em_step(mixture, histogram, LIMITS)
        scores.append(generalized.penalised_likelihood(mixture, histogram))
    assert np.diff(scores).min() > -1e-7


def test_the_scale_update_is_the_maximum_likelihood_one():
    noise = scipys(2, 1.3).rvs(5000, random_state=0)
    updated = generalized.em_step(single(3, 1.3), binned(noise), LIMITS)
    expected = stats.gennorm(*stats.gennorm.fit(noise, fbeta=1.3, floc=0)).std()
    assert updated.sigmas[0] == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("shape", [0.7, 1, 2, 8])
def test_the_penalty_leaves_one_component_of_the_planted_shape(shape):
    mixture = fitted(scipys(1, shape).rvs(100_000, random_state=0))
    assert mixture.shapes == pytest.approx([shape], rel=0.06)
    assert mixture.sigmas == pytest.approx([1], rel=0.03)


def test_a_real_component_of_three_in_a_thousand_survives():
    mixture = fitted(np.random.default_rng(0).standard_normal(200_000) * np.repeat([1, 10], [199_400, 600]))
    assert mixture.weights[0] == pytest.approx([0.997, 0.003], abs=7e-4)
    assert mixture.sigmas == pytest.approx([1, 10], rel=0.15)


@pytest.mark.parametrize("shape", [0.5, 2, 10])
def test_any_float32_residual_gets_a_finite_positive_weight(shape):
    misfit = replace(single(0.1, shape), blur=0.02).misfit(np.float32([[0, 1e-30, 1, 30, 1e5, -3e38]]))
    assert np.isfinite(misfit).all()
    assert (misfit.weight > 0).all()


def test_each_band_gets_its_own_weights():
    rng = np.random.default_rng(0)
    shares = np.array([0, 0.02, 0.3])
    mixture = fitted(rng.standard_normal((50_000, 3)) * np.where(rng.random((50_000, 3)) < shares, 10, 1))
    assert mixture.weights[:, 1] == pytest.approx(shares, rel=0.1)


@pytest.mark.parametrize("shape", [1.5, 2, 6])
def test_the_information_is_fishers(shape):
    expected = scipys(2, shape)
    fisher = expected.expect(lambda e: (shape / expected.kwds["scale"] ** shape * abs(e) ** (shape - 1)) ** 2)
    assert single(2, shape).information()[0] == pytest.approx([fisher], rel=0.02)
