import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from planted_scene import assert_denoised, planted

from clearcube import denoise

CLEAN, NOISY = planted(80, 28, 24)


def refuse_to_compute(*_, **__):
    raise AssertionError("something was computed")


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_a_dask_array_gives_the_same_result_lazily(memory):
    stored = (NOISY * 1000).astype(">i2")
    mask = np.eye(80, 28, dtype=bool)
    with dask.config.set(scheduler=refuse_to_compute):
        lazy = denoise(da.from_array(stored, chunks=(17, 10, 7)), mask=mask, memory=memory)
        assert "lazy" in repr(lazy)
        assert isinstance(lazy.residual, da.Array)
    eager = denoise(stored, mask=mask, memory=memory)
    cube, replaced = dask.compute(lazy.cube, lazy.replaced)
    assert lazy.cube.dtype == cube.dtype
    np.testing.assert_array_equal(cube, eager.cube)
    np.testing.assert_array_equal(replaced, eager.replaced)
    np.testing.assert_array_equal(lazy.noise, eager.noise)


def test_a_chunked_data_array_stays_lazy_and_labelled():
    cube = xr.DataArray(NOISY, dims=("y", "x", "band"), attrs={"units": "W"}).transpose("band", "y", "x")
    with dask.config.set(scheduler=refuse_to_compute):
        result = denoise(cube.chunk(band=5), mask=cube.chunk(x=9) > 100).cube
    assert (result.dims, result.attrs, result.name) == (cube.dims, cube.attrs, None)
    assert_denoised(result.transpose("y", "x", "band"), CLEAN)


def test_masked_chunks_stay_out_of_the_fit():
    stored = NOISY.copy()
    stored[:9] = 1e6
    cube = denoise(da.ma.masked_greater(da.from_array(stored, chunks=20), 100)).cube.compute()
    np.testing.assert_array_equal(cube.mask, stored > 100)
    assert_denoised(cube[9:], CLEAN[9:])
