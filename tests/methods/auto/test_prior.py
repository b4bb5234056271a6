import array_api_strict as strict
import numpy as np
import pytest
from scipy import ndimage, signal

from clearcube.engine.arrays import to_host
from clearcube.methods.auto import constants
from clearcube.methods.auto.prior import learn_prior

WHITE = np.pad([[1.0]], 4)


def fields(rows=72, cols=80, channels=8, seed=0):
    """Plots of six materials with a gentle texture, as coefficient images that weaken channel by channel."""
    rng = np.random.default_rng(seed)
    plots = ndimage.gaussian_filter(rng.standard_normal((rows, cols, 6)), (5, 5, 0)).argmax(axis=2)
    texture = 7 * ndimage.gaussian_filter(rng.standard_normal((rows, cols, channels)), (2, 2, 0))
    strength = np.geomspace(10, 0.3, channels)
    return (strength * (rng.standard_normal((6, channels))[plots] + 0.2 * texture)).astype(np.float32)


def noised(clean, scale=1.0, seed=1):
    scale = np.broadcast_to(np.float32(scale), clean.shape[:2])
    return clean + scale[..., None] * np.random.default_rng(seed).standard_normal(
        clean.shape, np.float32
    ), scale


def learned(noisy, scale, autocorrelation=WHITE):
    return learn_prior(noisy[None], scale[None], np.ones((1, *scale.shape), bool), autocorrelation)


def rms(error):
    return np.sqrt(np.mean(error**2))


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 50), (1, 40, 3), (40, 2, 9), (5, 5, 200), (40, 40, 1)])
def test_any_size_is_served(shape):
    clean = fields(*shape)
    noisy, scale = noised(clean)
    prior = learned(noisy, scale)
    denoised, variance = prior.denoise(noisy, scale, variance=True)
    assert denoised.dtype == variance.dtype == np.float32 and (variance > 0).all()
    assert rms(denoised - clean) <= rms(noisy - clean) * 1.001
    assert np.isfinite(prior.denoise(noisy[:1, :1], scale[:1, :1])[0]).all()


@pytest.mark.parametrize("channels", [8, 40])
def test_a_crop_and_another_device_give_the_same_values(channels):
    noisy, scale = noised(fields(110, 100, channels), np.where(np.arange(100) % 7, 1, 9))
    prior = learned(noisy, scale)
    whole, halo = prior.denoise(noisy, scale, variance=True), prior.halo
    crop = (
        strict.asarray(part[21:70, 13:].copy(), device=strict.Device("device1")) for part in (noisy, scale)
    )
    assert halo <= 4
    for there, here in zip(prior.denoise(*crop, variance=True), whole, strict=True):
        apart = to_host(there)[halo:-halo, halo:] - here[21 + halo : 70 - halo, 13 + halo :]
        assert np.quantile(np.abs(apart), 0.99) < 1e-4


def error_after(clean, noisy, scale, autocorrelation=WHITE):
    return learned(noisy, scale, autocorrelation).denoise(noisy, scale)[0] - clean


def test_classes_beat_one_gaussian(monkeypatch):
    clean = fields()
    mixed = rms(error_after(clean, *noised(clean)))
    monkeypatch.setattr(constants, "MOST_CLASSES", 1)
    assert mixed < min(0.45, 0.9 * rms(error_after(clean, *noised(clean))))


def test_channels_beyond_the_patch_get_the_wiener_gain():
    clean = np.random.default_rng(2).normal(0, 0.5, (60, 60, 40)).astype(np.float32)
    error = error_after(clean, *noised(clean))[..., constants.PATCH_CHANNELS :]
    assert rms(error) == pytest.approx(np.sqrt(0.25 / 1.25), rel=0.03)


def test_resampled_noise_is_known_by_its_autocorrelation():
    clean, kernel = fields(), np.outer([1, 2, 1], [1, 2, 1]) / 6
    noisy = clean + ndimage.convolve(noised(0 * clean)[0], kernel[..., None], mode="wrap")
    scale, lags = np.ones(clean.shape[:2], np.float32), np.pad(signal.correlate(kernel, kernel), 2)
    assert rms(error_after(clean, noisy, scale, lags)) < 0.9 * rms(error_after(clean, noisy, scale))


def test_a_quiet_column_among_loud_ones_is_not_harmed():
    clean = 10 * fields() + noised(0 * fields(), seed=5)[0]
    quiet = np.arange(clean.shape[1]) % 3 == 0
    error = error_after(clean, *noised(clean, np.where(quiet, 0.4, 2.0)))
    assert rms(error[:, quiet]) < 0.42 and rms(error[:, ~quiet]) < 1.7


def test_a_pixel_without_information_is_filled_and_spoils_no_neighbour():
    clean = fields()
    noisy, scale = noised(clean)
    blank = np.random.default_rng(3).random(scale.shape) < 0.03
    prior = learned(noisy, scale)
    holed = np.where(blank[..., None], np.float32(500), noisy), np.where(blank, np.inf, scale)
    error = prior.denoise(*holed)[0] - clean
    assert rms(error[~blank]) < 1.25 * rms(prior.denoise(noisy, scale)[0] - clean)
    assert rms(error[blank]) < 0.4 * rms(clean - clean.mean(axis=(0, 1)))


@pytest.mark.parametrize("channels", [8, 40])
@pytest.mark.parametrize("height", [4, 8, 300])
def test_what_the_learning_never_saw_comes_out_no_worse(channels, height):
    clean, rng = fields(channels=channels), np.random.default_rng(4)
    prior = learned(*noised(clean))
    rare = (rng.random(clean.shape[:2]) < 0.02) | np.eye(*clean.shape[:2], dtype=bool)
    clean[rare] += rng.normal(0, height, (rare.sum(), channels))
    noisy, scale = noised(clean)
    assert rms((prior.denoise(noisy, scale)[0] - clean)[rare]) < 1.03 * rms((noisy - clean)[rare])


def test_the_variance_is_that_of_the_error():
    clean = fields() + 0.3 * noised(0 * fields(), seed=5)[0]
    noisy, scale = noised(clean, np.where(np.arange(clean.shape[1]) < 40, 0.5, 1.5))
    denoised, variance = learned(noisy, scale).denoise(noisy, scale, variance=True)
    covered = np.abs(denoised - clean) < 1.645 * np.sqrt(variance)
    for half in (covered[:, :40], covered[:, 40:]):
        assert 0.84 < half.mean() < 0.98
