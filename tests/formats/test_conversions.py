"""Between any two formats, each fact is carried over rightly or listed. Other libraries read both sides."""

import warnings

import netCDF4
import numpy as np
import pytest
import rasterio
import scipy.io
import xarray
from format_samples import COLS, ROWS, TRANSFORM, raster, rewrite, values
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio import Affine

from clearcube import formats

CUBE = values("u2", 3)
# Each fact, and a word of the phrase that must own up to its loss.
WORDS = {"grid": "georef", "epsg": "georef", "wavelengths": "wavelength", "scales": "scale"}
WORDS |= {"offsets": "offset", "nodata": "no-data"}


pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")


def save_raster(path, facts):
    """ENVI and PNG get an .aux.xml for what their own format lacks."""
    driver = {".tif": "GTiff", ".img": "ENVI", ".png": "PNG"}[path.suffix]
    place = {"crs": f"EPSG:{facts['epsg']}", "transform": facts["grid"], "nodata": facts["nodata"]}
    # A PNG's no-data is a transparent colour, which is carried as alpha.
    place["nodata"] = None if driver == "PNG" else place["nodata"]
    with raster(path, "w", driver, COLS, ROWS, 3, dtype="uint16", **place) as file:
        file.write(CUBE.transpose(2, 0, 1))
        file.scales, file.offsets = facts["scales"], facts["offsets"]
        for band, centre in enumerate(facts["wavelengths"], 1):
            file.update_tags(band, wavelength=centre)


def read_raster(path):
    with raster(path) as file:
        tags = [file.tags(band) for band in file.indexes]
        return file.read().transpose(1, 2, 0), {
            "grid": None if file.transform.is_identity else file.transform,
            "epsg": file.crs and file.crs.to_epsg(),
            "wavelengths": [float(band["wavelength"]) for band in tags if "wavelength" in band] or None,
            "scales": None if set(file.scales) == {1} else file.scales,
            "offsets": file.offsets if any(file.offsets) else None,
            "nodata": file.nodata,
        }


def save_labelled(path, facts):
    grid = facts["grid"]
    place = {"crs_wkt": rasterio.CRS.from_epsg(facts["epsg"]).to_wkt()}
    coords = {"wavelength": ("band", facts["wavelengths"]), "crs": ((), 0, place)}
    if grid.b == grid.d == 0:
        coords["x"] = grid.c + grid.a * (np.arange(COLS) + 0.5)
        coords["y"] = grid.f + grid.e * (np.arange(ROWS) + 0.5)
    else:
        place["GeoTransform"] = " ".join(map(str, grid.to_gdal()))
    attrs = {"scale_factor": facts["scales"][0], "add_offset": facts["offsets"][0], "grid_mapping": "crs"}
    attrs["_FillValue"] = np.uint16(facts["nodata"])
    data = xarray.Dataset({"cube": (("band", "y", "x"), CUBE.transpose(2, 0, 1), attrs)}, coords)
    data.to_zarr(path) if path.suffix == ".zarr" else data.to_netcdf(path)


def read_labelled(path):
    with xarray.open_dataset(path, mask_and_scale=False) as data:
        attrs, facts = data.cube.attrs, dict.fromkeys(WORDS)
        if place := "grid_mapping" in attrs and data[attrs["grid_mapping"]].attrs:
            facts["epsg"] = rasterio.CRS.from_wkt(place["crs_wkt"]).to_epsg()
            if "x" in data.coords:
                (x, next_x), (y, next_y) = data.x.values[:2], data.y.values[:2]
                facts["grid"] = Affine(
                    next_x - x, 0, 1.5 * x - next_x / 2, 0, next_y - y, 1.5 * y - next_y / 2
                )
            else:
                facts["grid"] = Affine.from_gdal(*map(float, place["GeoTransform"].split()))
        for name, key, variable in (
            ("scales", "scale_factor", "band_scale"),
            ("offsets", "add_offset", "band_offset"),
        ):
            facts[name] = [attrs[key]] * 3 if key in attrs else data.get(variable)
        facts |= {"wavelengths": data.get("wavelength"), "nodata": attrs.get("_FillValue")}
        facts = {
            name: fact.values if isinstance(fact, xarray.DataArray) else fact for name, fact in facts.items()
        }
        return data.cube.transpose("y", "x", "band").values, facts


MATLAB_NAMES = {
    "wavelengths": "wavelength",
    "scales": "band_scale",
    "offsets": "band_offset",
    "nodata": "nodata",
}


def save_matlab(path, facts):
    place = {"crs_wkt": rasterio.CRS.from_epsg(facts["epsg"]).to_wkt()}
    place["gdal_transform"] = " ".join(map(str, facts["grid"].to_gdal()))
    scipy.io.savemat(path, {"cube": CUBE} | place | {key: facts[name] for name, key in MATLAB_NAMES.items()})


def read_matlab(path):
    found = scipy.io.loadmat(path, simplify_cells=True)
    facts = dict.fromkeys(WORDS) | {name: found.get(key) for name, key in MATLAB_NAMES.items()}
    if "gdal_transform" in found:
        facts["grid"] = Affine.from_gdal(*map(float, found["gdal_transform"].split()))
        facts["epsg"] = rasterio.CRS.from_wkt(found["crs_wkt"]).to_epsg()
    return found["cube"], facts


LIBRARIES = dict.fromkeys([".tif", ".img", ".png"], (save_raster, read_raster))
LIBRARIES |= dict.fromkeys([".nc", ".zarr"], (save_labelled, read_labelled))
LIBRARIES[".mat"] = save_matlab, read_matlab
LIBRARIES[".npy"] = lambda path, _: np.save(path, CUBE), lambda path: (np.load(path), dict.fromkeys(WORDS))

steps = st.sampled_from([30, -30, 2.5, -0.125])
grids = st.builds(
    lambda angle, shear, *step: (
        Affine.translation(5e5, 5e6) * Affine.rotation(angle) * Affine.shear(shear) * Affine.scale(*step)
    ),
    st.sampled_from([0, 25, -110, 180]),
    st.sampled_from([0, 0, 10]),
    steps,
    steps,
)


def lists(*choices):
    return st.lists(st.sampled_from(choices), min_size=3, max_size=3)


facts = st.fixed_dictionaries(
    {
        "grid": grids,
        "epsg": st.sampled_from([32633, 3413]),
        "wavelengths": lists(450.5, 0.61234567, 2200.0),
        "scales": lists(1e-4, 0.37),
        "offsets": lists(-0.5, 12.0),
        "nodata": st.sampled_from([0, 65535]),
    }
)


@pytest.mark.parametrize("suffix", LIBRARIES)
@settings(derandomize=True, deadline=None, database=None, max_examples=4)
@given(facts=facts)
def test_each_fact_is_right_or_listed(suffix, facts, tmp_path_factory):
    source = tmp_path_factory.mktemp("pair") / f"in{suffix}"
    save, read = LIBRARIES[suffix]
    with warnings.catch_warnings(action="ignore"):
        save(source, facts)
    _, before = read(source)
    for other, (_, read) in LIBRARIES.items():
        said = "; ".join(rewrite(source, source.with_name(f"out{other}")))
        cube, after = read(source.with_name(f"out{other}"))
        np.testing.assert_array_equal(cube, CUBE, strict=True)
        for name, word in WORDS.items():
            if after[name] is None:
                assert before[name] is None or word in said, (other, name)
            else:
                assert word not in said, (other, name)
                np.testing.assert_allclose(after[name], before[name], rtol=1e-9, atol=1e-8, err_msg=other)


@pytest.mark.parametrize("width", [30, -30])
@pytest.mark.parametrize("height", [20, -20])
def test_envi_holds_a_mirrored_grid(width, height, tmp_path):
    grid = Affine(width, 0, 5e5, 0, height, 5e6)
    raster(tmp_path / "in.tif", "w", "GTiff", 4, 4, 1, "EPSG:32633", grid, "uint8").close()
    assert rewrite(tmp_path / "in.tif", tmp_path / "out.img") == ()
    assert read_raster(tmp_path / "out.img")[1]["grid"] == grid


def save_grid(path, y, x, **mapping):
    """`y` and `x` are each a name, the centres and their attributes."""
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("band", 3)
        for name, centres, attrs in (y, x):
            file.createDimension(name, centres.size)
            file.createVariable(name, centres.dtype, name)[:] = centres
            file[name].setncatts(attrs)
        file.createVariable("cube", "u2", ("band", y[0], x[0]))[:] = CUBE.transpose(2, 0, 1)
        if mapping:
            file.createVariable("projection", "i4").setncatts(mapping)
            file["cube"].grid_mapping = "projection"
    return path


LAT = ("lat", (50 + 0.001 * np.arange(ROWS)).astype("f4"), {"units": "degrees_north"})
LON = ("lon", (170 + 0.001 * np.arange(COLS)).astype("f4"), {"units": "degrees_east"})
UTM = {"crs_wkt": rasterio.CRS.from_epsg(32633).to_wkt()}


def test_a_grid_of_latitudes_and_longitudes_is_carried(tmp_path):
    assert rewrite(save_grid(tmp_path / "in.nc", LAT, LON), tmp_path / "out.tif") == ()
    found = read_raster(tmp_path / "out.tif")[1]
    assert found["epsg"] == 4326
    np.testing.assert_allclose(found["grid"] * (20.5, 30.5), (LON[1][20], LAT[1][30]), atol=2e-5, rtol=0)


def test_rows_that_run_east_are_placed_so(tmp_path):
    east = ("i", 100.0 + 30 * np.arange(ROWS), {"standard_name": "projection_x_coordinate"})
    north = ("j", 900.0 - 20 * np.arange(COLS), {"standard_name": "projection_y_coordinate"})
    rewrite(save_grid(tmp_path / "in.nc", east, north, **UTM), tmp_path / "out.tif")
    assert read_raster(tmp_path / "out.tif")[1]["grid"] * (2.5, 7.5) == (east[1][7], north[1][2])


@pytest.mark.parametrize(
    ("y", "mapping"),
    [
        (("lat", 50 + 0.01 * np.arange(ROWS) ** 1.01, LAT[2]), {}),
        (("lat", 5000.0 - np.arange(ROWS), {"units": "km"}), UTM),
        (("lat", 5000.0 - np.arange(ROWS), {"units": "km"}), UTM | {"GeoTransform": "0 1 0 0 0 -1"}),
    ],
    ids=["uneven", "kilometres", "stale transform"],
)
def test_a_grid_that_no_transform_holds_is_listed(y, mapping, tmp_path):
    said = rewrite(save_grid(tmp_path / "in.nc", y, LON, **mapping), tmp_path / "out.tif")
    assert "lat" in said[0] and read_raster(tmp_path / "out.tif")[1]["grid"] is None


def test_a_projection_that_has_no_wkt_is_listed_and_not_taken_for_another(tmp_path):
    source = save_grid(tmp_path / "in.nc", LAT, LON, grid_mapping_name="rotated_latitude_longitude")
    assert "projection" in rewrite(source, tmp_path / "out.tif")[0]
    assert not read_raster(tmp_path / "out.tif")[1]["epsg"]


def test_overviews_and_other_domains_are_listed(tmp_path):
    with raster(tmp_path / "in.tif", "w", "GTiff", COLS, ROWS, 1, None, TRANSFORM, "uint8") as file:
        file.update_tags(ns="VENDOR", serial="7")
        file.build_overviews([2])
    assert rewrite(tmp_path / "in.tif", tmp_path / "out.nc") == ("GDAL tags (serial)", "overviews")


def test_a_value_that_netcdf_takes_for_missing_is_listed(tmp_path):
    np.save(tmp_path / "in.npy", CUBE)
    assert rewrite(tmp_path / "in.npy", tmp_path / "quiet.nc") == ()
    assert "65535" in rewrite(tmp_path / "in.npy", tmp_path / "out.nc", np.maximum(CUBE, 65535))[0]
    assert formats.open(tmp_path / "out.nc").nodata == 65535
