import numpy as np
import pytest
from landscape import rms
from planted_factors import low_rank, with_noise
from scipy import linalg

import clearcube
from clearcube.methods.mgmm import variational


@pytest.mark.parametrize("start", [None, 12])
@pytest.mark.parametrize("rank", [1, 3, 7])
def test_it_recovers_a_planted_rank(rank, start):
    result = clearcube.denoise(with_noise(low_rank(rank=rank)), method="mgmm", rank=start)
    assert result.rank == rank
    assert result.converged


@pytest.mark.parametrize("rank", [7, 11])
def test_a_scene_that_fills_most_of_its_few_bands_is_not_taken_for_noise(rank):
    clean = low_rank((30, 30, 16), rank, seed=1)
    assert rms(clearcube.denoise(with_noise(clean), method="mgmm").cube - clean) < 0.12


def test_it_recovers_planted_components_in_the_inputs_units():
    rng = np.random.default_rng(0)
    sigmas = np.array([np.linspace(5, 10, 30), np.linspace(40, 20, 30)])
    kinds = (rng.random((70, 70)) < 0.25).astype(int)
    noisy = 100 * low_rank((70, 70, 30)) + 5000 + sigmas[kinds] * rng.standard_normal((70, 70, 30))
    result = clearcube.denoise(noisy, method="mgmm")
    assert result.mixture.weights == pytest.approx([0.75, 0.25], abs=0.02)
    np.testing.assert_allclose(np.sqrt(result.mixture.variances), sigmas, rtol=0.2)
    assert np.abs(result.mixture.means / sigmas).max() < 0.1
    assert np.diff(result.model.bounds).min() >= 0


@pytest.mark.parametrize(("strength", "least"), [(2, 0.1), (0.05, 0.35), (0, 0.35)])
def test_a_planted_correlation_shows_as_far_as_the_prior_allows(strength, least):
    white = np.random.default_rng(0).standard_normal((60, 60, 31))
    clean = low_rank((60, 60, 30), rank=2)
    noisy = clean + 0.01 * (white[..., 1:] + white[..., :-1])
    result = clearcube.denoise(noisy, method="mgmm", components=1, prior_strength=strength)
    covariance = result.mixture.covariances[0]
    assert result.rank == 2
    assert least < np.diag(covariance, 1).mean() / np.diag(covariance).mean() < 0.5
    assert abs(np.diag(covariance, 5).mean() / np.diag(covariance).mean()) < 0.05
    assert linalg.subspace_angles(result.factors.right, clean[0, :2].T).max() < 0.01


@pytest.mark.parametrize("strength", [0, 0.1, 2, 1000])
def test_no_prior_strength_gives_the_scene_to_the_noise(strength):
    # Brightness with heavy tails, which the components' covariances would gladly model.
    rng = np.random.default_rng(0)
    clean = low_rank((50, 50, 30), 6) * rng.lognormal(0, 0.7, (50, 50, 1))
    noisy = with_noise(clean, rng.choice([0.1, 0.2], (50, 50, 1)))
    result = clearcube.denoise(noisy, method="mgmm", prior_strength=strength)
    assert result.rank == 6
    assert rms(result.cube - clean) < 1.1 * np.sqrt(6 / 30) * rms(noisy - clean)


def test_a_falling_bound_is_not_convergence(monkeypatch):
    falling = iter(range(0, -(10**9), -1000))
    monkeypatch.setattr(variational, "elbo", lambda q: next(falling))
    assert not clearcube.denoise(with_noise(low_rank((12, 12, 8))), method="mgmm", max_iter=4).converged


def test_a_few_noisy_pixels_do_not_spoil_the_rest():
    clean = low_rank()
    noisy = with_noise(clean)
    noisy[:2] = with_noise(clean, 5)[:2]
    assert rms((clearcube.denoise(noisy, method="mgmm").cube - clean)[2:]) < 0.03


@pytest.mark.parametrize("strength", [-1, np.nan, "2"])
def test_a_bad_prior_strength_is_refused(strength):
    with pytest.raises(ValueError, match="prior_strength must be"):
        clearcube.denoise(low_rank((8, 8, 8)), method="mgmm", prior_strength=strength)


def test_a_picture_is_refused_with_a_remedy():
    with pytest.raises(ValueError, match=r"6 or more bands.*use 'auto' or 'ggmm'"):
        clearcube.denoise(low_rank((8, 8, 3)), method="mgmm")
