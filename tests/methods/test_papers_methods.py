"""What `mgmm`, `ggmm` and `mog` all promise."""

import pickle

import array_api_strict
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from landscape import rms
from planted_factors import low_rank, with_noise

import clearcube
from clearcube.engine.arrays import to_host

CLEAN = low_rank()
NOISY = with_noise(CLEAN)
# The error of least squares in the true subspace, with room for learning that subspace.
NEAR_BEST = 1.1 * 0.1 * np.sqrt(3 / 40)

pytestmark = pytest.mark.parametrize("method", ["mgmm", "ggmm", "mog"])


def test_the_result_is_the_product_of_its_factors_and_the_same_each_time(method):
    shares = []
    result = clearcube.denoise(NOISY, method=method, progress=shares.append)
    left, right, offset = result.factors
    np.testing.assert_allclose((offset + left @ right.T).reshape(NOISY.shape), result.cube, atol=1e-4)
    assert rms(result.cube - CLEAN) < NEAR_BEST
    np.testing.assert_allclose(result.noise, 0.1, rtol=0.1)
    np.testing.assert_array_equal(clearcube.denoise(NOISY, method=method).cube, result.cube)
    assert len(shares) > 1
    assert shares == sorted(shares)
    assert pickle.loads(pickle.dumps(result.model)).rank == 3


def test_the_density_has_unit_area_and_the_reported_deviation(method):
    result = clearcube.denoise(50 * NOISY, method=method)
    points = np.linspace(-100, 100, 4001)
    density = result.plan.density(points, 7)
    assert np.trapezoid(density, points) == pytest.approx(1, abs=1e-3)
    assert np.trapezoid(density * points**2, points) == pytest.approx(result.noise[7] ** 2, rel=1e-3)


@pytest.mark.parametrize("gain", [1e-12, 1e15, np.geomspace(0.01, 100, 40)], ids=["tiny", "huge", "by band"])
def test_units_do_not_matter(method, gain):
    scaled = clearcube.denoise((NOISY + 30) * gain, method=method).cube
    np.testing.assert_allclose(scaled / gain - 30, clearcube.denoise(NOISY, method=method).cube, atol=5e-3)


def test_masked_values_stay_out_of_the_fit_and_come_back(method):
    mask = np.random.default_rng(0).random(NOISY.shape) < 0.3
    mask[:5] = mask[20:, :, 4:9] = True
    first, second = (
        clearcube.denoise(np.where(mask, junk, NOISY), method=method, mask=mask) for junk in (9, -1e6)
    )
    np.testing.assert_array_equal(first.cube[~mask], second.cube[~mask])
    assert (first.cube[mask] == 9).all()
    assert rms((first.cube - CLEAN)[~mask]) < 1.3 * NEAR_BEST
    np.testing.assert_allclose(first.noise, 0.1, rtol=0.2)


def test_a_band_with_two_values_does_not_harm_the_others(method):
    noisy = NOISY.copy()
    noisy[..., 0] = np.nan
    noisy[0, :2, 0] = 1, 2
    assert rms((clearcube.denoise(noisy, method=method).cube - CLEAN)[..., 1:]) < NEAR_BEST


@pytest.mark.parametrize("wild", [1e3, 1e30])
def test_one_wild_value_does_not_harm_other_pixels(method, wild):
    noisy = NOISY.copy()
    noisy[0, 3, 3] = wild
    assert rms((clearcube.denoise(noisy, method=method).cube - CLEAN)[1:]) < NEAR_BEST


@pytest.mark.parametrize("memory", [None, 1 << 20])
def test_spikes_are_replaced_and_do_not_leak_into_their_pixels(method, memory):
    rng = np.random.default_rng(0)
    hit = rng.random(NOISY.shape) < 0.005
    spiked = np.where(hit, rng.uniform(10, 3000, NOISY.shape), NOISY)
    result = clearcube.denoise(spiked, method=method, memory=memory)
    assert rms((result.cube - CLEAN)[hit.any(axis=2)]) < 1.1 * NEAR_BEST
    assert result.replaced[hit].all()
    assert result.replaced[~hit].mean() < 1e-3


def test_a_noiseless_cube_and_a_flat_background_stay(method):
    np.testing.assert_allclose(clearcube.denoise(CLEAN, method=method).cube, CLEAN, atol=2e-3)
    mostly_flat = NOISY.copy()
    mostly_flat[:28] = CLEAN[0, 0]
    cube = clearcube.denoise(mostly_flat, method=method).cube
    assert rms(cube[:28] - CLEAN[0, 0]) < 0.01
    assert rms((cube - CLEAN)[28:]) < 0.05


def test_components_that_fade_slowly_are_kept_down_to_the_noise(method):
    rng = np.random.default_rng(0)
    spectra = np.cos(np.outer(np.arange(30), np.linspace(0, np.pi, 60))) * 0.65 ** np.arange(30)[:, None]
    clean = rng.standard_normal((40, 40, 30)) @ spectra
    sigmas = rng.uniform(0.0005, 0.002, 60)
    result = clearcube.denoise(with_noise(clean, sigmas), method=method)
    assert 17 <= result.rank <= 22
    assert rms(result.cube - clean) < 0.65 * rms(sigmas)


def test_a_band_with_dead_lines_keeps_its_level(method):
    noisy = NOISY + 3
    noisy[:, :3, 7] = 0
    error = (clearcube.denoise(noisy, method=method).cube - CLEAN - 3)[:, 3:, 7]
    assert abs(error.mean()) < 0.015


def test_stripes_are_not_taken_for_components_but_strong_bars_are(method):
    rng = np.random.default_rng(0)
    stripes = rng.normal(0, 0.25, (40, 40)) * (rng.random((40, 40)) < 0.4) * (np.arange(40) % 2)
    assert clearcube.denoise(NOISY + stripes, method=method).rank == 3
    # A sample of a wide scene stacks tiles from different columns.
    stripes = rng.normal(0, 0.25, (240, 40)) * (rng.random((240, 40)) < 0.4) * (np.arange(40) % 2)
    wide = with_noise(low_rank((40, 240, 40))) + stripes
    assert clearcube.denoise(wide, method=method, memory="4MB").rank == 3
    assert clearcube.denoise(NOISY + low_rank((1, 40, 40), 1, seed=9), method=method).rank == 4


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_streaming_is_within_a_tenth_of_a_decibel(method, gaps):
    clean = low_rank((90, 80, 30))
    mask = np.random.default_rng(0).random(clean.shape) < gaps
    mask[:12] = gaps > 0
    whole, streamed = (
        rms(
            (clearcube.denoise(with_noise(clean), method=method, mask=mask, memory=memory).cube - clean)[
                ~mask
            ]
        )
        for memory in (None, 1 << 20)
    )
    assert streamed != whole
    assert abs(20 * np.log10(streamed / whole)) < 0.1


@pytest.mark.parametrize("memory", [None, 1 << 17])
def test_it_runs_on_another_array_library_and_device(method, memory):
    noisy = NOISY[:20, :20, :20].copy()
    noisy[:10] = with_noise(noisy[:10], 0.3, seed=2)
    noisy[::3, ::2, 5] = np.nan
    device = array_api_strict.Device("device1")
    # Room for the band matrices of `mgmm`, but not for the whole cube.
    memory = memory and memory * (2 if method == "mgmm" else 1)
    options = {"method": method, "memory": memory, **({"solver": "irls"} if method == "mog" else {})}
    cube = clearcube.denoise(array_api_strict.asarray(noisy, device=device), **options).cube
    assert cube.device == device
    np.testing.assert_allclose(to_host(cube), clearcube.denoise(noisy, **options).cube, atol=5e-3)


@settings(derandomize=True, deadline=None, max_examples=12)
@given(
    shape=st.tuples(st.integers(2, 9), st.integers(1, 9), st.integers(1, 12)),
    gaps=st.sampled_from([0, 0.4]),
    step=st.sampled_from([1e-6, 1, 4]),
)
def test_a_tiny_or_quantised_cube_gives_finite_values_or_a_clear_error(method, shape, gaps, step):
    noisy = np.round(with_noise(low_rank(shape, 1)) / step) * step + 10
    noisy[1:][np.random.default_rng(0).random(shape)[1:] < gaps] = np.nan
    try:
        cube = clearcube.denoise(noisy, method=method).cube
    except ValueError as error:
        assert method == "mgmm"
        assert "6 or more bands" in str(error)
    else:
        np.testing.assert_array_equal(np.isfinite(cube), np.isfinite(noisy))
        assert np.nanmax(np.abs(cube - noisy)) <= np.nanmax(noisy) - np.nanmin(noisy)


@pytest.mark.parametrize("kind", ["by band", "by pixel", "gaps"])
def test_ninety_percent_intervals_cover_the_planted_scene_where_sure_and_where_unsure(method, kind):
    rng = np.random.default_rng(0)
    clean = low_rank((50, 50, 40))
    sigmas = rng.choice([0.1, 0.2], (50, 50, 1)) if kind == "by pixel" else np.linspace(0.05, 0.3, 40)
    mask = rng.random(clean.shape) < (kind == "gaps") * rng.uniform(0, 0.6, (50, 50, 1))
    result = clearcube.denoise(with_noise(clean, sigmas), method=method, mask=mask)
    relative = (result.uncertainty / np.nanmedian(result.uncertainty, axis=(0, 1)))[~mask]
    covered = (np.abs(result.cube - clean) < 1.645 * result.uncertainty)[~mask]
    thirds = np.digitize(relative, np.quantile(relative, [1 / 3, 2 / 3]))
    # Only mgmm's model knows that a whole pixel can be noisier than another.
    slack = 0.08 if kind == "by pixel" and method != "mgmm" else 0.04
    assert [covered[thirds == third].mean() for third in range(3)] == pytest.approx([0.9] * 3, abs=slack)


def test_the_uncertainty_counts_the_scene_that_a_low_rank_leaves_out(method):
    weak = 0.05 * np.sin(np.arange(40) / 2)[:, None, None] * np.cos(np.linspace(0, 3, 40))
    result = clearcube.denoise(NOISY + weak, method=method, rank=3)
    assert rms(result.uncertainty) == pytest.approx(rms(result.cube - CLEAN - weak), rel=0.12)


def test_component_images_are_the_principal_components_of_the_whitened_result(method):
    result = clearcube.denoise(with_noise(CLEAN, np.linspace(0.05, 0.3, 40)), method=method)
    white = (result.cube / result.noise).reshape(-1, 40)
    left, singular, _ = np.linalg.svd(white - white.mean(axis=0), full_matrices=False)
    images = result.component_images.reshape(-1, 3)
    np.testing.assert_allclose(np.abs(np.vecdot(images.T, left[:, :3].T)), singular[:3], rtol=0.03)


def test_a_known_noise_level_sets_what_counts_as_scene(method):
    clean = CLEAN + 0.04 * low_rank(rank=1, seed=5)
    right, high = (clearcube.denoise(with_noise(clean), method=method, noise=level) for level in (0.1, 0.3))
    assert (right.rank, high.rank) == (4, 3)
    assert rms(right.cube - clean) < rms(high.cube - clean)


def test_max_iter_is_obeyed_and_reported(method):
    noisy = CLEAN + np.random.default_rng(0).laplace(0, 0.1, CLEAN.shape)
    result = clearcube.denoise(noisy, method=method, max_iter=1)
    assert (result.model.iterations, result.converged) == (1, False)


@pytest.mark.parametrize(
    ("option", "message"),
    [({"components": 0}, "components must be"), ({"components": 2.5}, "whole"), ({"rank": 40}, "below 40")],
)
def test_a_bad_option_is_refused(method, option, message):
    with pytest.raises(ValueError, match=message):
        clearcube.denoise(NOISY, method=method, **option)
