import numpy as np
import pytest
from planted_scene import planted

import clearcube
from clearcube import denoise
from clearcube.results.fitted import band_ranges


def test_each_detector_is_denoised_as_if_alone(tmp_path):
    noisy = planted(90, 20, 40)[1]
    noisy[50, 3] = -1
    np.save(tmp_path / "cube.npy", noisy)
    image, mask = clearcube.open(tmp_path / "cube.npy"), np.eye(90, 20, dtype=bool)
    image.segments, image.bad_bands, image.nodata = (slice(0, 10), slice(10, 40)), (12,), -1.0
    result = denoise(image, mask=mask)
    first = denoise(noisy[..., :10], mask=mask, nodata=-1)
    second = denoise(noisy[..., 10:], mask=mask, nodata=-1, bad_bands=[2])
    np.testing.assert_array_equal(result.cube, np.dstack([first.cube, second.cube]))
    np.testing.assert_array_equal(result.replaced, np.dstack([first.replaced, second.replaced]))
    np.testing.assert_array_equal(result.noise, np.r_[first.noise, second.noise])
    np.testing.assert_array_equal(result.density(np.zeros(1), 15), second.density(np.zeros(1), 5))
    assert (result.unchanged_bands, result.rank) == ((12,), first.rank + second.rank)
    with pytest.raises(ValueError, match="2 detectors"):
        _ = result.model


def test_band_ranges():
    assert (band_ranges([0, 1, 2, 7, 9, 10]), band_ranges([])) == ("0-2, 7, 9-10", "")
