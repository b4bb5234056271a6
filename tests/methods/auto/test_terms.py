"""The model's fast computations against their definitions."""

import numpy as np
import pytest
from landscape import spectra

from clearcube.methods.auto import constants
from clearcube.methods.auto.band_noise import BandNoise
from clearcube.methods.auto.check import learn_check
from clearcube.methods.auto.gaps import filled_in
from clearcube.methods.auto.subspace import find_subspace

BANDS = 90


@pytest.mark.parametrize("lags", [[], [0.5, 0.1]])
@pytest.mark.parametrize("gappy", [np.arange(BANDS), np.r_[20:30, 50:70:2]])
def test_gaps_get_their_conditional_mean(lags, gappy):
    rng = np.random.default_rng(0)
    noise, scene = BandNoise(rng.uniform(0.01, 0.03, BANDS), np.array(lags)), spectra(BANDS, 3, rng)
    covariance = scene.T @ scene + noise.covariance
    subspace = find_subspace(np.zeros(BANDS), noise.whiten(covariance), 1e9)
    pixels = rng.multivariate_normal(np.zeros(BANDS), covariance, 50)
    unknown = rng.random(pixels.shape) < np.linspace(0, 0.4, 50)[:, None]
    unknown &= np.isin(np.arange(BANDS), gappy)
    filled = filled_in(subspace, np.where(unknown, 99, pixels).astype(np.float32), unknown)
    for pixel, gaps, found in zip(pixels, unknown, filled, strict=True):
        pixel[gaps] = covariance[gaps][:, ~gaps] @ np.linalg.solve(covariance[~gaps][:, ~gaps], pixel[~gaps])
        assert (np.abs(found - pixel) < np.where(gaps, 0.3, 1e-4) * noise.sigma).all()


def test_the_check_finds_the_squares_that_a_loop_finds():
    rng, shape = np.random.default_rng(1), (30, 26, BANDS)
    noise, loudest = BandNoise(rng.uniform(0.5, 2, BANDS)), rng.uniform(1, 1.3, shape[:2]).astype(np.float32)
    removed = (noise.sigma * rng.normal(size=shape)).astype(np.float32)
    check = learn_check(noise, removed, np.ones(shape[:2], np.float32), np.ones(shape[:2], bool))
    removed[3, 25, 10:13] += 12
    removed[10:14, 8:12, 40:60] += 0.8
    removed[28:, :2] += 1
    images, synthesis = rng.normal(size=(*shape[:2], 4)).astype(np.float32), spectra(BANDS, 4, rng)
    found = check.beyond(removed + (images @ synthesis).astype(np.float32), images, synthesis, loudest)

    excess, evidence = np.zeros(found.shape), removed @ check.filters / loudest[..., None]
    for index, side in enumerate(constants.CHECK_SIDES):
        for row, col in np.ndindex(shape[0] - side + 1, shape[1] - side + 1):
            sums = evidence[row : row + side, col : col + side].sum(axis=(0, 1))
            excess[row, col, index] = max(*(sums / check.peak[index]) ** 2, sums @ sums / check.power[index])
    # The wider windows' sums are approximate.
    clear = np.abs(excess - 1) > 0.1
    assert found.any(axis=(0, 1)).all()
    np.testing.assert_array_equal(found[clear], excess[clear] > 1)
