import numpy as np
import pytest
import spectral
from landscape import landscape, with_noise
from scipy import signal

from clearcube import compare

CLEAN = landscape(40, 36, 24, materials=3)
NOISY = with_noise(CLEAN) * np.linspace(100, 900, 24)


@pytest.mark.parametrize(("ours", "theirs"), [(None, {"snr": 1}), (5, {"num": 5}), (99, {"num": 24})])
def test_mnf_is_spectral_pythons(ours, theirs):
    transform = spectral.mnf(spectral.calc_stats(NOISY), spectral.noise_from_diffs(NOISY))
    np.testing.assert_allclose(compare.mnf(NOISY, ours), transform.denoise(NOISY, **theirs), atol=1e-3)


def test_savgol_is_scipys():
    np.testing.assert_allclose(compare.savgol(NOISY, 7, 3), signal.savgol_filter(NOISY, 7, 3), atol=1e-3)


@pytest.mark.parametrize("baseline", [compare.mnf, compare.savgol])
def test_gaps_constant_bands_and_copied_bands_do_no_harm(baseline):
    cube = np.dstack([NOISY, NOISY[..., -1:], np.full((40, 36), -9999)])
    cube[3, 4, 5] = np.nan
    result = baseline(cube)
    np.testing.assert_array_equal(np.isnan(result), np.isnan(cube))
    assert (result[..., -1] == -9999).all()
    assert np.nanstd(result[..., :12] - baseline(NOISY)[..., :12]) < 0.2 * np.std(NOISY - baseline(NOISY))


def test_they_run_by_name_and_say_why_they_cannot():
    noisy, mnf, savgol = compare.run(CLEAN, ["mnf", "savgol"], "iid").rows
    assert min(mnf.scores["mpsnr"], savgol.scores["mpsnr"]) > noisy.scores["mpsnr"]
    assert "11 or more bands" in compare.run(CLEAN[..., :3], "savgol", "iid").rows[1].error
    assert "more pixels than bands" in compare.run(CLEAN[:4, :4], "mnf", "iid").rows[1].error
