import numpy as np
import pytest
from landscape import rms
from planted_factors import low_rank, with_noise

import clearcube

NOISES = {
    "laplace": (lambda rng, shape: rng.laplace(0, 0.5**0.5, shape), (0.85, 1.15)),
    "gaussian": (lambda rng, shape: rng.standard_normal(shape), (1.85, 2.15)),
    "uniform": (lambda rng, shape: rng.uniform(-(3**0.5), 3**0.5, shape), (6, 10)),
}


def picture(rows=60, cols=50, channels=3):
    return low_rank((rows, 1, cols * channels)).reshape(rows, cols, channels)


@pytest.mark.parametrize("solver", ["irls", "almf"])
@pytest.mark.parametrize("kind", NOISES)
def test_it_recovers_a_planted_shape_scale_and_rank(kind, solver):
    draw, (lowest, highest) = NOISES[kind]
    clean = 100 * low_rank((40, 40, 60))
    noisy = clean + 7 * draw(np.random.default_rng(1), clean.shape)
    result = clearcube.denoise(noisy, method="ggmm", solver=solver)
    assert (result.rank, result.converged) == (3, True)
    assert result.mixture.weights == pytest.approx([1])
    assert lowest <= result.mixture.shapes[0] <= highest
    np.testing.assert_allclose(result.mixture.sigmas, 7, rtol=0.12)
    least_squares = 7 * np.sqrt(3 / 60 + 3 / 1600)
    assert rms(result.cube - clean) < least_squares * (1.05 if kind == "gaussian" else 0.9)


def test_mog_keeps_every_shape_at_two_and_needs_more_components_for_it():
    clean = low_rank()
    noisy = clean + np.random.default_rng(1).laplace(0, 0.1, clean.shape)
    mixture = clearcube.denoise(noisy, method="mog").mixture
    assert mixture.weights.size > 1
    assert (mixture.shapes == 2).all()


@pytest.mark.parametrize("method", ["ggmm", "mog"])
@pytest.mark.parametrize("memory", [None, 1 << 19])
def test_impulses_are_flagged_and_rebuilt(method, memory):
    clean, rng = low_rank(), np.random.default_rng(2)
    hit = rng.random(clean.shape) < 0.05
    noisy = with_noise(clean) + hit * rng.choice([-1, 1], clean.shape) * rng.uniform(2, 8, clean.shape)
    result = clearcube.denoise(noisy, method=method, memory=memory)
    assert rms(result.cube - clean) < 0.035
    assert np.mean(result.replaced != hit) < 1e-3
    assert 0.85 < np.mean(np.abs(result.cube - clean) < 1.645 * result.uncertainty) < 0.95


def test_impulses_in_some_bands_leave_the_noise_of_the_others_right():
    clean, rng = low_rank((60, 60, 40)), np.random.default_rng(2)
    hit = rng.random(clean.shape) < np.repeat([0, 0.1], 20)
    noise = rng.normal(0, np.where(hit, 2, 0.1))
    result = clearcube.denoise(clean + noise, method="ggmm")
    np.testing.assert_allclose(result.noise, noise.std(axis=(0, 1)), rtol=0.2)
    assert result.mixture.weights[-1] == pytest.approx(0.05, abs=0.01)
    np.testing.assert_allclose(result.mixture.band_weights[-1], hit.mean(axis=(0, 1)), atol=0.02)


@pytest.mark.parametrize("kind", ["salt and pepper", "blurred salt and pepper", "any value"])
def test_bands_that_are_mostly_impulses_are_rebuilt(kind):
    clean, rng = 0.3 + 0.06 * low_rank((50, 50, 40)), np.random.default_rng(2)
    hit = rng.random(clean.shape) < 0.65 * (np.arange(40) % 2)
    impulses = rng.random(clean.shape) if kind == "any value" else rng.integers(0, 2, clean.shape)
    noisy = np.where(hit, with_noise(impulses, 0.02 * ("blurred" in kind), seed=3), with_noise(clean, 0.02))
    ggmm, mog = (clearcube.denoise(noisy, method=method) for method in ("ggmm", "mog"))
    assert rms(ggmm.cube - clean) < min(0.012, 1.012 * rms(mog.cube - clean))
    assert np.mean(ggmm.replaced == hit) > 0.9
    np.testing.assert_allclose(ggmm.noise, (noisy - clean).std(axis=(0, 1)), rtol=0.35)


@pytest.mark.parametrize("method", ["ggmm", "mog"])
def test_a_few_counts_keep_their_mean(method):
    rng = np.random.default_rng(0)
    clean = rng.random((50, 50, 2)) ** 2 @ rng.random((2, 60)) * 1.5
    cube = clearcube.denoise(rng.poisson(clean), method=method).cube
    assert cube.mean() == pytest.approx(clean.mean(), rel=0.06)
    assert rms(cube - clean) < 0.16


def test_bands_share_one_level_only_when_asked():
    sigmas = np.linspace(0.05, 0.3, 40)
    clean = low_rank()
    own, shared = (
        clearcube.denoise(with_noise(clean, sigmas), method="ggmm", per_band=b) for b in (True, False)
    )
    np.testing.assert_allclose(own.noise, sigmas, rtol=0.15)
    assert np.ptp(shared.noise) < 1e-9
    assert rms(own.cube - clean) < rms(shared.cube - clean)


def test_a_given_rank_is_kept():
    assert clearcube.denoise(with_noise(low_rank()), method="ggmm", rank=6).factors.right.shape == (40, 6)


@pytest.mark.parametrize("solver", ["irls", "almf"])
@pytest.mark.parametrize("clean", [picture(), picture(channels=1)[..., 0]], ids=["rgb", "grey"])
def test_a_picture_unfolds_by_its_rows(clean, solver):
    result = clearcube.denoise(with_noise(clean), method="ggmm", solver=solver)
    left, right, offset = result.factors
    assert (left.shape, right.shape) == ((60, result.rank), (clean[0].size, result.rank))
    np.testing.assert_allclose((offset + left @ right.T).reshape(clean.shape), result.cube, atol=1e-4)
    assert rms(result.cube - clean) < 0.04
    np.testing.assert_allclose(result.noise, 0.1, rtol=0.08)
    assert 0.85 < np.mean(np.abs(result.cube - clean) < 1.645 * result.uncertainty) < 0.95


def test_a_clean_textured_picture_is_left_alone_unless_it_has_impulses():
    rng = np.random.default_rng(0)
    clean = (rng.standard_normal((60, 60)) * 0.85 ** np.arange(60)) @ rng.standard_normal((60, 120))
    result = clearcube.denoise(clean, method="ggmm")
    np.testing.assert_allclose(result.cube, clean, atol=1e-5)
    assert "nothing was changed" in result.findings[0]
    impulses = 10.0 * (rng.random(clean.shape) < 0.003)
    assert rms(clearcube.denoise(clean + impulses, method="ggmm").cube - clean) < rms(impulses) / 2


def test_a_large_picture_keeps_rows_that_its_sample_does_not_span():
    clean = picture(120, 40)
    clean[:3] = low_rank((3, 1, 120), seed=5).reshape(3, 40, 3)
    noisy = with_noise(clean)
    noisy[-45:] = clean[-45:] = 1.5
    result = clearcube.denoise(noisy, method="ggmm", memory=1 << 18)
    np.testing.assert_allclose(result.cube[-20:], 1.5, atol=1e-3)
    assert result.factors is None
    assert rms(result.cube - clean) < 0.06
    assert rms((result.cube - clean)[:3]) < 0.12


@pytest.mark.parametrize(
    ("option", "message"), [({"solver": "adam"}, "'irls' or 'almf'"), ({"per_band": "no"}, "True or False")]
)
def test_a_bad_option_is_refused(option, message):
    with pytest.raises(ValueError, match=message):
        clearcube.denoise(low_rank((8, 8, 8)), method="ggmm", **option)
