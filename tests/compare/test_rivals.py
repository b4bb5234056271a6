import sys

import numpy as np
import pytest
from scipy import integrate, ndimage, stats
from skimage import data

from clearcube import compare, metrics
from clearcube.compare import rivals
from clearcube.compare.rivals import ggmm_epll, kbr, tdl
from clearcube.compare.rivals.noise_level import noise_level
from clearcube.compare.rivals.patch_prior import SHAPES, PatchMixture
from clearcube.compare.rivals.patches import Canvas, patch_pixels
from clearcube.compare.rivals.tensors import mode_product

RNG = np.random.default_rng


def mixed_scene(side=26, bands=30):
    """Three smooth maps of three spectra, with noise of 0.05."""
    rng = RNG(0)
    clean = ndimage.gaussian_filter(rng.random((side, side, 3)), (1.5, 1.5, 0)) ** 4 @ rng.random((3, bands))
    clean /= clean.max()
    return clean, clean + rng.normal(0, 0.05, clean.shape)


def test_patches_average_back_to_the_cube():
    cube = RNG(0).random((11, 14, 2), np.float32)
    pixels = patch_pixels(cube.shape, 4, 3, offset=1)
    canvas = Canvas(cube.shape)
    for part in np.array_split(pixels, 3):
        canvas.add(part, cube.reshape(-1, 2)[part])
    np.testing.assert_allclose(canvas.mean(), cube, atol=1e-6)


@pytest.mark.parametrize(
    ("mode", "formula"), [(-1, "gnk,gijk->gijn"), (-2, "gnj,gijk->gink"), (-3, "gni,gijk->gnjk")]
)
def test_mode_products(mode, formula):
    tensors = RNG(0).random((2, 3, 4, 5))
    matrices = RNG(1).random((2, 6, tensors.shape[mode]))
    np.testing.assert_allclose(mode_product(tensors, matrices, mode), np.einsum(formula, matrices, tensors))


@pytest.mark.parametrize("bands", [1, 3, 10, 40])
def test_the_noise_level_is_found_blind(bands):
    assert noise_level(mixed_scene(80, bands)[1]) == pytest.approx(0.05, rel=0.08)


def test_tdl_finds_planted_ranks():
    rng = RNG(0)
    clean = np.einsum("pi,ixj,bj->pxb", *(rng.normal(size=shape) for shape in ((40, 4), (4, 36, 3), (20, 3))))
    found = tdl.approximate(clean + rng.normal(0, 0.3, clean.shape))
    assert np.linalg.matrix_rank(found.reshape(-1, 20), 1e-2) == 3
    assert np.linalg.matrix_rank(found.reshape(40, -1), 1e-2) in (4, 5)
    assert np.std(found - clean) < 0.06


def test_tdl_clusters_separate_blobs():
    truth = np.arange(300) % 5
    labels = tdl.cluster(100 * np.eye(5)[truth] + RNG(0).normal(size=(300, 5)), 5)
    assert len(set(labels)) == len(set(zip(labels, truth, strict=True))) == 5


def test_kbr_shrinks_to_the_local_minimum_of_its_penalty():
    x = np.linspace(1, 6, 5001)
    best = x[np.argmin((x - 4) ** 2 / 2 + 1.5 * np.log(x))]
    assert np.array([4, 2]) * kbr.shrinkage(np.array([16.0, 4]), 1.5) == pytest.approx([best, 0], abs=2e-3)


@pytest.mark.parametrize("name", ["tdl", "kbr"])
def test_tensor_rivals_beat_a_projection_told_the_rank(name):
    clean, noisy = mixed_scene()
    spectra = np.linalg.svd(noisy.reshape(-1, 30), full_matrices=False).Vh[:3]
    projected = metrics.mpsnr(clean, noisy @ spectra.T @ spectra)
    assert metrics.mpsnr(clean, rivals.denoise(noisy, name)) > projected + 1


@pytest.mark.parametrize(("index", "deviation"), [(2, 0.4), (7, 3.0), (17, 25.0)])
def test_epll_tables_and_shrinkage_follow_the_density(index, deviation):
    shape, values = SHAPES[index], np.array([0, 0.7, 2.5, -6], np.float32)
    law = stats.gennorm(shape, scale=deviation / stats.gennorm(shape).std())
    prior = PatchMixture(np.ones(1), np.ones((1, 1, 1)), np.array([[deviation]]), np.array([[index]]))
    x = np.linspace(-15, 15, 60001)
    joint = law.pdf(x) * stats.norm.pdf(values[:, None] - x)
    table = ggmm_epll.discrepancies(prior, 1.0)[0, 0]
    assert table[ggmm_epll.table_index(values)] == pytest.approx(
        -np.log(integrate.trapezoid(joint, x)), abs=0.08
    )
    shrunk = ggmm_epll.shrink(values, np.array(shape), np.array(deviation))
    assert shrunk == pytest.approx(x[joint.argmax(axis=1)], abs=0.02)


def test_epll_beats_the_best_blur_on_a_photo_that_it_was_not_trained_on():
    clean = data.coins()[30:94, 20:84] / 255
    noisy = clean + RNG(0).normal(0, 0.1, clean.shape)
    blurred = max(metrics.mpsnr(clean, ndimage.gaussian_filter(noisy, width)) for width in (0.7, 1, 1.4, 2))
    assert metrics.mpsnr(clean, rivals.denoise(noisy, "ggmm-epll")) > blurred + 1


@pytest.mark.parametrize("name", ["tdl", "kbr", "ggmm-epll"])
def test_rivals_take_any_units_gaps_and_fill_bands(name):
    noisy = mixed_scene(13, 4)[1]
    noisy[3, 4], noisy[..., 1] = np.nan, -9999
    found = rivals.denoise(noisy, name)
    assert (np.isnan(found) == np.isnan(noisy)).all() and (found[..., 1] == -9999).all()
    np.testing.assert_allclose(rivals.denoise(noisy * 2.0**-70, name) * 2.0**70, found, atol=1e-5)


@pytest.mark.parametrize("name", ["tdl", "kbr", "ggmm-epll"])
def test_rivals_keep_a_noiseless_scene_of_repeated_patches(name):
    clean = np.zeros((40, 40, 2), np.float32)
    clean[:, 39] = 1
    np.testing.assert_allclose(rivals.denoise(clean, name), clean, atol=0.02)


def test_bm4d_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "bm4d", None)
    assert 'pip install ".[bm4d]"' in compare.run(mixed_scene(9, 4)[0], "bm4d", "iid").rows[1].error
