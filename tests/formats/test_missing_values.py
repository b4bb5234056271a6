"""What a file marks as missing stays missing, and nothing else becomes so."""

import warnings

import h5py
import netCDF4
import numpy as np
import pytest
import xarray
from format_samples import BANDS, COLS, PRISMA_FIELDS, ROWS, SAMPLES, raster, rewrite, values
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from planted_scene import planted

import clearcube
from clearcube import formats
from clearcube.formats.dtypes import to_stored


def save(path, cube, form="NETCDF4", name="cube", fill=None, **attrs):
    with netCDF4.Dataset(path, "w", format=form) as file:
        for dim, side in zip(("y", "x", "band"), cube.shape, strict=True):
            file.createDimension(dim, side)
        variable = file.createVariable(name, cube.dtype, ("y", "x", "band"), fill_value=fill)
        variable[:] = cube
        variable.setncatts(attrs)
    return path


def masked(path):
    with netCDF4.Dataset(path) as file, warnings.catch_warnings(action="ignore"):
        return np.ma.getmaskarray(file["cube"][:])


def missing(image):
    return (image[:] == image.nodata) | (False if image.mask is None else image.mask[:])


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    code=st.sampled_from(["i1", "i2", "f4"]),
    form=st.sampled_from(["NETCDF4", "NETCDF3_CLASSIC"]),
    fill=st.sampled_from([None, False, -1, 3, -128]),
    numbers=st.fixed_dictionaries(
        {},
        optional={
            "missing_value": st.lists(st.integers(-6, 6), min_size=1, max_size=4),
            "valid_range": st.sampled_from([[-5, 5], [0, 100], [2, -2]]),
            "valid_min": st.integers(-6, 2),
            "valid_max": st.integers(3, 127),
        },
    ),
    unsigned=st.booleans(),
)
def test_netcdf4_agrees_on_what_is_missing(code, form, fill, numbers, unsigned, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cf")
    cube = np.resize(np.array([netCDF4.default_fillvals[code], *range(-128, 128)], code), (13, 10, 2))
    # Older versions fail on `_Unsigned` without a fill value, so they are no reference there.
    assume(fill or not unsigned or np.lib.NumpyVersion(netCDF4.__version__) >= "1.7.6")
    attrs = {key: np.array(value, code) for key, value in numbers.items()}
    source = save(folder / "in.nc", cube, form, fill=fill, **attrs, _Unsigned=str(unsigned).lower())
    expected = masked(source)
    if expected.all():
        with pytest.raises(ValueError, match="no value valid"):
            formats.open(source)
        return
    with formats.open(source) as image:
        np.testing.assert_array_equal(missing(image), expected)
        # Other values of the same file, so that many land on a mark or out of range.
        moved = np.roll(image[:], 3).astype(float)
        options = {"nodata": image.nodata, "valid": image.valid, "stored": image[:], "untouched": expected}
        rewrite(source, folder / "out.nc", to_stored(moved, image.dtype, **options)[0])
    np.testing.assert_array_equal(masked(folder / "out.nc"), expected)


@pytest.mark.parametrize("suffix", [".nc", ".tif", ".img", ".zarr"])
def test_a_run_neither_fills_nor_makes_missing_values(suffix, tmp_path):
    noisy = planted()[1]
    cube = np.clip((noisy - np.quantile(noisy, 0.3)) * 1000, 0, None).astype("i2")
    cube[3:9, 4:9], cube[20:25, 10:20, 5] = -9998, 32000
    attrs = {"missing_value": np.int16(-9998), "valid_range": np.array([0, 30000], "i2")}
    source, target = save(tmp_path / "in.nc", cube, fill=-9999, **attrs), tmp_path / f"out{suffix}"
    clearcube.denoise_file(source, target)
    if suffix == ".nc":
        found = masked(target)
    elif suffix == ".zarr":
        found = xarray.open_zarr(target, chunks=None).cube.isnull()
    else:
        with raster(target) as file:
            found = file.read_masks().transpose(1, 2, 0) == 0
    np.testing.assert_array_equal(found, masked(source))


def test_an_unsigned_range_needs_no_fill_value(tmp_path):
    cube = np.resize(np.array([3, 200, 251, 255], "u1"), (8, 6, 3))
    attrs = {"_Unsigned": "true", "valid_range": np.array([0, 250], "u1").view("i1")}
    image = formats.open(save(tmp_path / "in.nc", cube.view("i1"), "NETCDF3_CLASSIC", **attrs))
    np.testing.assert_array_equal(missing(image), cube > 250)


def test_plain_hdf5_has_a_range_but_no_default_fill(tmp_path):
    cube = np.resize(np.array([0, 5, 65535], "u2"), (8, 6, 3))
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("cube", data=cube).attrs["valid_min"] = 1
    np.testing.assert_array_equal(missing(formats.open(tmp_path / "in.h5")), cube == 0)


@pytest.mark.parametrize("variable", [None, "SWIR_Cube"])
def test_prismas_error_matrices_are_its_mask(variable, tmp_path):
    sample = SAMPLES["prisma"](tmp_path)
    with h5py.File(sample.path, "r+") as file:
        file[f"{PRISMA_FIELDS}/SWIR_PIXEL_L2_ERR_MATRIX"][4, 1, 7] = 3
    image, bands = formats.open(sample.path, variable=variable), slice(3 if variable else 0, None)
    assert np.argwhere(image.mask[:]).tolist() == [[4, 7, 4 - bands.start]]
    np.testing.assert_equal(image[:], sample.cube[..., bands])
    np.testing.assert_equal(image.wavelengths, sample.expected["wavelengths"][bands])


def test_flags_and_geometry_open_but_are_not_denoised(tmp_path):
    flags, envi = (values() % 2).astype("f4"), SAMPLES["npy"](tmp_path).path
    rewrite(envi, tmp_path / "obs.hdr")
    with (tmp_path / "obs.hdr").open("a") as header:
        header.write("band names = {Path length (m), To-sensor azimuth (0 to 360), c, d, e, f}\n")
    for path in (
        save(tmp_path / "emit.nc", flags, name="mask"),
        save(tmp_path / "cf.nc", flags, name="quality", flag_meanings="clear cloud"),
        tmp_path / "obs.hdr",
    ):
        assert formats.open(path).shape == (ROWS, COLS, BANDS)
        with pytest.raises(ValueError, match="no spectra"):
            clearcube.denoise_file(path, tmp_path / "out.nc")


def test_flags_beside_a_cube_are_no_rival_to_it(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["quality_flags"], file["radiance"] = values() % 2, values()
    np.testing.assert_array_equal(formats.open(tmp_path / "in.h5"), values())


def test_envi_marks_wholly_missing_bands_as_bad(tmp_path):
    cube = values()
    cube[..., [0, 4]] = -9999
    cube[-1, -1, 4] = 7
    rewrite(SAMPLES["geotiff"](tmp_path).path, tmp_path / "out.hdr", cube)
    assert "bbl = {0, 1, 0, 1, 1, 1}" in (tmp_path / "out.hdr").read_text()
