import matplotlib.pyplot as plt
import numpy as np
import pytest
from planted_scene import planted

from clearcube import denoise


@pytest.fixture(scope="module")
def result():
    noisy = planted()[1]
    noisy[..., 7] += np.random.default_rng(1).normal(0, 0.3, noisy.shape[:2])
    noisy[..., 20] = 5
    noisy[:4], noisy[4] = -9999, np.nan
    return denoise(noisy, nodata=-9999)


def test_the_residual_is_what_was_removed_and_zero_where_nothing_was(result):
    np.testing.assert_allclose((result.cube + result.residual)[5:], result.original[5:])
    assert not result.residual[:5].any() and not result.residual[..., 20].any()


def test_noise_correlation_is_pearsons_over_the_pixels_that_changed(result):
    expected = np.corrcoef(result.residual[result.residual.any(axis=2)][:, :20].T)
    np.testing.assert_allclose(result.noise_correlation[:20, :20], expected, atol=1e-9)
    assert np.isnan(result.noise_correlation[20]).all()


def test_plots_show_the_noisiest_band_without_its_no_data(result):
    before, after = (axes.images[0].get_array() for axes in result.plot().axes[:2])
    np.testing.assert_array_equal(before[5:], result.original[5:, :, 7])
    np.testing.assert_array_equal(after[5:], result.cube[5:, :, 7])
    assert before.mask[:5].all()
    shown = result.plot_noise_correlation().axes[0].images[0].get_array()
    np.testing.assert_array_equal(shown.filled(np.nan), result.noise_correlation)
    plt.close("all")


def test_a_band_without_noise_or_outside_the_cube_is_refused(result):
    with pytest.raises(ValueError, match="outside"):
        result.plot(band=24)
    with pytest.raises(ValueError, match="not denoised"):
        result.density(np.zeros(1), 20)


@pytest.mark.parametrize(("method", "bands"), [("mgmm", 24), ("ggmm", 24), ("mog", 3)])
def test_factors_multiply_to_the_result_in_the_inputs_units(method, bands):
    noisy = planted(bands=bands)[1] * 1000 + 5000
    result = denoise(noisy, method=method, bad_bands=[1], max_iter=5)
    left, right, offset = result.factors
    expected = np.delete(result.cube, 1, axis=2)
    np.testing.assert_allclose((offset + left @ right.T).reshape(expected.shape), expected, atol=0.05)
    assert result.mixture.weights.sum() == pytest.approx(1)
