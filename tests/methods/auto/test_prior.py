import array_api_strict as strict
import numpy as np
import pytest
from scipy import ndimage

from clearcube.engine.arrays import to_host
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
