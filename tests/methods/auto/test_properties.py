"""What holds for any scene: the error never grows, and nothing is found that is not there."""

import numpy as np
import pytest
from landscape import SIGMA, landscape, rms, spectra, with_noise
from scipy import ndimage

from clearcube import denoise


def with_objects(clean, rng):
    for material in spectra(clean.shape[2], 6, rng):
        row, col = rng.integers(clean.shape[:2])
        clean[row : row + rng.integers(1, 4), col : col + rng.integers(1, 4)] = material * rng.uniform(0.2, 5)
    return clean


def with_roads(clean, rng):
    row, col = np.indices(clean.shape[:2])
    for road in (col == rng.integers(clean.shape[1]), row == rng.integers(len(clean)), row == col):
        clean[road] = spectra(clean.shape[2], 1, rng)
    return clean


def with_water(clean, rng):
    clean[: 3 * len(clean) // 4] = 0.05 * np.exp(-np.linspace(0, 4, clean.shape[2]))
    return clean


def shuffled(clean, rng):
    return rng.permutation(clean.reshape(-1, clean.shape[2])).reshape(clean.shape)


def blurred(white, sigma):
    noise = ndimage.gaussian_filter(white, sigma)
    return noise / noise.std()


SCENES = {
    "fields": lambda clean, rng: clean,
    "objects": with_objects,
    "roads": with_roads,
    "water": with_water,
    "shuffled": shuffled,
}
# Each takes white noise of unit variance, and gives noise in units of the level.
NOISES = {
    "white": lambda white, clean, rng: white,
    "by band": lambda white, clean, rng: white * np.exp(rng.normal(0, 0.7, clean.shape[2])),
    "by column": lambda white, clean, rng: white * np.exp(rng.normal(0, 0.7, (clean.shape[1], 1))),
    "photon": lambda white, clean, rng: white * np.sqrt(np.abs(clean) / clean.mean()),
    "resampled": lambda white, clean, rng: blurred(white, (0.6, 0.6, 0)),
    "between bands": lambda white, clean, rng: blurred(white, (0, 0, 0.6)),
    "stripes": lambda white, clean, rng: white + rng.normal(0, 1, clean.shape[1:]),
    "impulses": lambda white, clean, rng: (
        white + 30 * white[::-1, ::-1, ::-1] * (rng.random(clean.shape) < 0.02)
    ),
}
GAPS = {
    "none": lambda row, col, band, rng: row < 0,
    "scattered": lambda row, col, band, rng: rng.random(row.shape) < 0.1,
    "border": lambda row, col, band, rng: col < row // 3,
    "patch of bands": lambda row, col, band, rng: (
        (row < row.max() / 2) & (col < col.max() / 2) & (band // 3 == 1)
    ),
}
# The counts that stand for a reflectance of one, and for zero.
DTYPES = {"float32": (1, 0), "float64": (1e-9, 1e-6), "uint16": (8000, 20000), "int16": (3000, 0)}


def composed(shape, scene, noise, gaps, dtype, level, seed):
    """The truth, what is stored, and where that is missing."""
    rng, (unit, zero) = np.random.default_rng(seed), DTYPES[dtype]
    clean = SCENES[scene](landscape(*shape, seed=seed), rng)
    noisy = zero + unit * (clean + level * NOISES[noise](rng.normal(size=shape), clean, rng))
    stored = (noisy if dtype.startswith("float") else np.rint(noisy)).astype(dtype)
    return zero + unit * clean, stored, GAPS[gaps](*np.indices(shape), rng)


@pytest.mark.parametrize("seed", range(150))
def test_the_error_never_grows(seed):
    rng = np.random.default_rng(seed)
    shape = (*rng.choice([1, 5, 17, 40, 70], 2), rng.choice([10, 24, 60, 130]))
    scene, noise, gaps, dtype = (rng.choice(list(table)) for table in (SCENES, NOISES, GAPS, DTYPES))
    truth, stored, missing = composed(shape, scene, noise, gaps, dtype, rng.choice([0.001, 0.01, 0.05]), seed)
    after = rms((denoise(stored, mask=missing).cube - truth)[~missing])
    assert after <= 1.001 * rms((stored - truth)[~missing])


def test_small_bright_objects_are_no_patches_of_loud_noise():
    truth, stored, missing = composed((40, 70, 10), "objects", "white", "scattered", "float32", 0.001, 1)
    assert np.abs(denoise(stored, mask=missing).cube - truth)[~missing].max() < 0.006


def test_plain_gaussian_noise_gives_no_findings():
    named = 0
    for seed in range(50):
        rng = np.random.default_rng(seed)
        clean = landscape(*rng.integers((30, 30, 10), (70, 70, 90)), materials=rng.integers(2, 7), seed=seed)
        result = denoise(with_noise(clean, SIGMA * rng.uniform(0.1, 2), seed))
        assert result.converged
        named += bool(result.findings)
    assert named <= 2
