import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from clearcube.simulate import (
    CASES,
    BandGaussian,
    Correlated,
    DeadLines,
    Gaussian,
    Impulses,
    Mixture,
    Photon,
    Stripes,
    Uniform,
    add_noise,
)

CLEAN = np.random.default_rng(0).uniform(0.01, 1, (200, 100, 12)) * np.linspace(0.4, 1, 12)
CLEAN[0, 0, -1] = 1


def noise_of(model):
    return add_noise(CLEAN, model) - CLEAN


@pytest.mark.parametrize(("case", "sigma"), [("iid", 0.05), ("photo1", 0.06), ("photo2", 30 / 255)])
def test_gaussian_cases_are_white_with_their_sigma(case, sigma):
    noise = noise_of(case)
    assert stats.kstest(noise.ravel(), stats.norm(0, sigma).cdf).statistic < 0.005
    # Blocks of rows have generators of their own, which must not repeat each other.
    assert np.abs(np.corrcoef(noise.reshape(200, -1)) - np.eye(200)).max() < 0.2


@pytest.mark.parametrize("case", ["noniid", "photon", "correlated"])
def test_each_band_gets_its_own_snr(case):
    snr_db = 10 * np.log10((CLEAN**2).mean(axis=(0, 1)) / noise_of(case).var(axis=(0, 1)))
    assert 9.8 < snr_db.min() < 13 and 17 < snr_db.max() < 20.2


def test_photon_variance_is_linear_in_the_signal():
    signal, noise = CLEAN[..., -1].ravel(), noise_of(Photon(15))[..., -1].ravel()
    fit = stats.linregress(signal / signal.mean(), noise**2 / noise.var())
    assert (fit.slope, fit.intercept) == pytest.approx((0.9, 0.1), abs=0.05)


def test_correlation_follows_the_kernel():
    correlation = np.corrcoef(noise_of("correlated").reshape(-1, 12).T)
    assert correlation[4, 5:8] == pytest.approx([4 / 6, 1 / 6, 0], abs=0.02)


def test_stripes_are_offsets_of_whole_columns_in_half_the_bands():
    noise = noise_of(Stripes())
    counts = np.count_nonzero(noise[0], axis=0)
    assert np.ptp(noise, axis=0).max() < 1e-12 and 0.24 < np.abs(noise).max() <= 0.25
    assert np.count_nonzero(counts) == 6 and set(counts) <= {0, *range(20, 41)}


@pytest.mark.parametrize("case", ["deadlines", "mixture", "heavy"])
def test_dead_lines_read_zero_whatever_came_before(case):
    counts = (add_noise(CLEAN, case) == 0).all(axis=0).sum(axis=0)
    assert np.count_nonzero(counts) == 6 and set(counts) <= {0, *range(5, 16)}


def test_impulses_hit_their_share_with_their_values():
    noisy = add_noise(CLEAN, Impulses(0.2))
    assert sorted((noisy != CLEAN).mean(axis=(0, 1))) == pytest.approx([0] * 6 + [0.2] * 6, abs=0.01)
    assert set(noisy[noisy != CLEAN]) == {0, 1}
    noisy = add_noise(CLEAN, Impulses(0.2, any_value=True))
    assert stats.kstest(noisy[noisy != CLEAN], "uniform").statistic < 0.02


@pytest.mark.parametrize(
    ("case", "half", "wide", "narrow"), [("photo3", 5, 0.2, 0.01), ("photo4", 35, 20, 10)]
)
def test_photo_mixtures_follow_their_law(case, half, wide, narrow):
    def law(x):
        gaussians = 0.2 * stats.norm.cdf(x / wide) + 0.6 * stats.norm.cdf(x / narrow)
        return 0.2 * stats.uniform.cdf(x, -half, 2 * half) + gaussians

    assert stats.kstest(255 * noise_of(case).ravel(), law).statistic < 0.005


def test_models_add_up():
    noise = noise_of(Gaussian(0.03) + Gaussian(0.04) + Uniform(0.1))
    assert noise.var() == pytest.approx(0.05**2 + 0.1**2 / 3, rel=0.01)


@pytest.mark.parametrize("case", CASES)
def test_the_seed_alone_decides_whatever_the_units_and_layout(case):
    clean = CLEAN[:30]
    noisy = add_noise(clean, case, seed=3)
    np.testing.assert_array_equal(add_noise(np.asfortranarray(clean), case, seed=3), noisy)
    np.testing.assert_allclose(add_noise(clean * 1e-20, case, seed=3) * 1e20, noisy, atol=1e-6)
    assert not np.array_equal(add_noise(clean, case, seed=4), noisy)


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    st.lists(st.integers(1, 9), min_size=2, max_size=3),
    st.sampled_from(sorted(CASES)),
    st.sampled_from([np.uint8, np.int16, np.float32]),
    st.sampled_from([0, 1, 2, 100]),
)
def test_any_size_and_constant_bands(shape, case, dtype, levels):
    clean = np.random.default_rng(0).integers(0, levels + 1, shape).astype(dtype)
    clean[..., 0] = levels
    before = clean.copy()
    noisy = add_noise(clean, case)
    assert noisy.shape == clean.shape and noisy.dtype == np.float32 and np.isfinite(noisy).all()
    np.testing.assert_array_equal(clean, before)


def test_missing_values_and_fill_bands_stay_and_do_not_set_the_scale():
    clean = CLEAN.copy()
    clean[5], clean[6], clean[..., 0] = np.nan, 9999, -32768
    noisy = add_noise(np.ma.masked_equal(clean, 9999), "heavy")
    assert np.isnan(noisy.data[5, :, 1:]).all() and (noisy.data[6, :, 1:] == 9999).all()
    assert (noisy.data[..., 0] == -32768).all() and noisy.mask[6, :, 1:].all()
    assert np.abs(noisy[7:, :, 1:]).max() < 3


@pytest.mark.parametrize(
    ("noise", "seed", "cause"),
    [
        ("gauss", 0, "unknown case"),
        ("iid", -1, "seed"),
        (Gaussian(-1), 0, "sigma"),
        (BandGaussian((20, 10)), 0, "snr_db"),
        (Impulses(50), 0, "share"),
        (DeadLines(bands=3), 0, "bands"),
        (Correlated(kernel=(0,)), 0, "kernel"),
        (Mixture((Gaussian(), Uniform()), (0.5, 0.6)), 0, "shares"),
    ],
)
def test_bad_settings_name_their_cause(noise, seed, cause):
    with pytest.raises(ValueError, match=cause):
        add_noise(CLEAN[:4], noise, seed=seed)
