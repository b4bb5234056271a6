"""A small file of each format and layout, written and read back by the format's usual library."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import rasterio
import scipy.io
import spectral
import tifffile
import xarray
import zarr
from PIL import Image, PngImagePlugin

from clearcube import formats

ROWS, COLS, BANDS = 37, 21, 6
WAVELENGTHS = 400.5 + 100 * np.arange(BANDS)
FWHM = 5.25 + np.arange(BANDS)
GOOD = np.array([1, 1, 0, 1, 1, 1])
TRANSFORM = rasterio.Affine(30, 0, 366015, 0, -30, 5807085)
PRISMA_FIELDS = "HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields"
SAMPLES = {}


@dataclass
class Sample:
    path: Path
    cube: np.ndarray
    # From a file like this one: its cube, and everything else that it holds.
    read: Callable[[Path], tuple[np.ndarray, dict]]
    expected: dict = field(default_factory=dict)
    on_map: bool = False


def sample(**variants):
    def register(make):
        SAMPLES.update({name: partial(make, **options) for name, options in variants.items()})
        return make

    return register


def values(dtype="int16", bands=BANDS, seed=0):
    high = 250 if np.dtype(dtype).itemsize == 1 else 30000
    return np.random.default_rng(seed).uniform(1, high, (ROWS, COLS, bands)).astype(dtype)


def rewrite(source, target, cube=None, *, choice=None, step=10, **options):
    """Write `cube`, or else the source's own values, in strips. Returns what was dropped."""
    with formats.open(source, **choice or {}) as image, formats.create(target, image, **options) as writer:
        for start in range(0, len(image), step):
            writer.write(start, (image if cube is None else cube)[start : start + step, ...])
    return writer.dropped


def raster(path, *args, **options):
    with warnings.catch_warnings(action="ignore"):
        return rasterio.open(path, *args, **options)


def not_ours(items):
    return {key: value for key, value in items if "clearcube" not in key}


SPECTRAL = {
    "wavelengths": WAVELENGTHS,
    "fwhm": FWHM,
    "bad_bands": (2,),
    "nodata": -9999,
    "wavelength_units": "nm",
}


@sample(npy={}, npy_fortran_big_endian={"order": "F", "dtype": ">f4"})
def npy(folder, order="C", dtype="int16"):
    def read(path):
        array = np.load(path)
        return array, {"fortran": array.flags.f_contiguous, "dtype": array.dtype.str}

    np.save(folder / "in.npy", np.asarray(values(dtype), order=order))
    return Sample(folder / "in.npy", values(dtype), read)


@sample(
    envi_bsq={"interleave": "bsq"}, envi_bil={"interleave": "bil"}, envi_bip={"interleave": "bip", "order": 1}
)
def envi(folder, interleave="bil", order=0):
    def read(path):
        image = spectral.open_image(path)
        with raster(image.filename) as dataset:
            np.testing.assert_array_equal(dataset.read().transpose(1, 2, 0), image.open_memmap())
            place = {"crs": dataset.crs.to_epsg(), "transform": dataset.transform}
        return np.array(image.open_memmap()), not_ours(image.metadata.items()) | place

    header = {"wavelength": WAVELENGTHS, "fwhm": FWHM, "bbl": GOOD, "data ignore value": -9999}
    header |= {
        "wavelength units": "nm",
        "reflectance scale factor": 10000,
        "tint": 28.5,
        "description": "A, b",
    }
    header["map info"] = ["UTM", 1, 1, 366015, 5807085, 30, 30, 33, "North", "WGS-84"]
    spectral.envi.save_image(
        str(folder / "in.hdr"), values(), interleave=interleave, byteorder=order, metadata=header
    )
    return Sample(folder / "in.hdr", values(), read, SPECTRAL, on_map=True)


def read_raster(path):
    with raster(path) as data:
        rest = {
            key: getattr(data, key) for key in ("scales", "offsets", "units", "descriptions", "colorinterp")
        }
        rest |= {str(band): not_ours(data.tags(band).items()) for band in range(data.count + 1)}
        rest |= {"profile": str(data.profile), "mask": data.dataset_mask(), "overviews": data.overviews(1)}
        rest |= {"vendor": data.tags(ns="VENDOR"), "structure": data.tags(ns="IMAGE_STRUCTURE")}
        return data.read().transpose(1, 2, 0), rest


TILED = {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "deflate", "predictor": 2}


@sample(
    geotiff={"interleave": "band"}, geotiff_tiled=TILED, geotiff_band_tiles=TILED | {"interleave": "band"}
)
def geotiff(folder, **options):
    place = {"crs": "EPSG:32633", "transform": TRANSFORM, "nodata": -9999, "dtype": "int16"}
    with raster(folder / "in.tif", "w", "GTiff", COLS, ROWS, BANDS, **place, **options) as data:
        data.write(values().transpose(2, 0, 1))
        data.scales, data.offsets, data.units = [1e-4] * BANDS, [0.5] * BANDS, ["sr-1"] * BANDS
        data.descriptions = [f"b{band}" for band in range(BANDS)]
        data.update_tags(sensor="A <b> & c")
        data.update_tags(ns="VENDOR", serial="7")
        for band, (centre, width, good) in enumerate(zip(WAVELENGTHS, FWHM, GOOD, strict=True), 1):
            data.update_tags(band, wavelength=centre, fwhm=width, bbl=good, wavelength_units="nm")
        if options.get("tiled"):
            data.build_overviews([2])
    return Sample(folder / "in.tif", values(), read_raster, SPECTRAL, on_map=True)


def tiff_tags(page):
    return {code: page.tags.valueof(code) for code in (262, 270, 271, 274, 282, 338, 700, 34675)}


@sample(tiff_rgba16={})
def tiff_picture(folder):
    def read(path):
        with tifffile.TiffFile(path) as file:
            pixels = file.asarray()
            return pixels[..., :3], tiff_tags(file.pages.first) | {"alpha": pixels[..., 3]}

    tags = [(271, 2, 0, "Camera maker", True), (274, 3, 1, 6, True), (700, 1, 9, b"<xmp></x>", True)]
    pixels = values("uint16", 4)
    tifffile.imwrite(
        folder / "in.tif", pixels, photometric="rgb", extratags=tags, resolution=(300, 300), byteorder=">"
    )
    return Sample(folder / "in.tif", pixels[..., :3], read)


@sample(tiff_imagej={"imagej": True}, tiff_pages={"compression": "zlib", "metadata": None})
def tiff_stack(folder, **options):
    def read(path):
        with tifffile.TiffFile(path) as file:
            return file.asarray().transpose(1, 2, 0), tiff_tags(file.pages.first)

    tifffile.imwrite(folder / "in.tif", values("uint16").transpose(2, 0, 1), **options)
    return Sample(folder / "in.tif", values("uint16"), read)


def read_netcdf(path, name):
    def walk(group):
        yield group.path, not_ours(vars(group).items())
        for key, variable in group.variables.items():
            yield f"{group.path}/{key}", (vars(variable), variable.dimensions, key == name or variable[...])
        for child in group.groups.values():
            yield from walk(child)

    # Opened to append, which netCDF refuses for files that break its rules.
    with netCDF4.Dataset(path, "a") as file:
        file.set_auto_maskandscale(False)
        return file[name][...], dict(walk(file))


@sample(emit={})
def emit(folder):
    with netCDF4.Dataset(folder / "in.nc", "w") as file:
        file.setncatts(
            {f"note{number}": "text" for number in range(12)} | {"geotransform": TRANSFORM.to_gdal()}
        )
        for name, side in {"downtrack": ROWS, "crosstrack": COLS, "bands": BANDS}.items():
            file.createDimension(name, side)
        file.createVariable("reflectance", "f4", tuple(file.dimensions), fill_value=-9999)[:] = values("f4")
        for name, numbers in {"wavelengths": WAVELENGTHS, "fwhm": FWHM, "good_wavelengths": GOOD}.items():
            variable = file.createVariable(f"sensor_band_parameters/{name}", "f4", ("bands",))
            variable[:], variable.units = numbers, "nm"
        file.createVariable("location/lat", "f8", ("downtrack", "crosstrack"))[:] = values()[..., 0]
    return Sample(folder / "in.nc", values("f4"), partial(read_netcdf, name="reflectance"), SPECTRAL)


def labelled():
    coords = {"wavelength": ("wavelength", WAVELENGTHS, {"units": "nm"})}
    coords |= {"y": 5807070 - 30.0 * np.arange(ROWS), "x": 366030 + 30.0 * np.arange(COLS)}
    coords["crs"] = ((), 0, {"crs_wkt": rasterio.CRS.from_epsg(32633).to_wkt()})
    attrs = {"_FillValue": np.int16(-9999), "scale_factor": 1e-4, "grid_mapping": "crs"}
    rho = (("time", "wavelength", "y", "x"), values().transpose(2, 0, 1)[None], attrs)
    return xarray.Dataset({"rho": rho, "cloud": (("y", "x"), values()[..., 0])}, coords, {"title": "scene"})


LABELLED = {"wavelengths": WAVELENGTHS, "wavelength_units": "nm", "nodata": -9999}


@sample(
    netcdf={"encoding": {"rho": {"zlib": True, "chunksizes": (1, 1, ROWS, COLS)}}},
    netcdf3={"format": "NETCDF3_CLASSIC"},
)
def netcdf(folder, **options):
    def read(path):
        cube, rest = read_netcdf(path, "rho")
        return cube[0].transpose(1, 2, 0), rest

    labelled().to_netcdf(folder / "in.nc", unlimited_dims=["time"], **options)
    return Sample(folder / "in.nc", values(), read, LABELLED, on_map=True)


@sample(zarr2={"zarr_format": 2}, zarr3={"zarr_format": 3})
def zarr_group(folder, **options):
    def read(path):
        data = xarray.open_zarr(path, mask_and_scale=False, chunks=None, consolidated=True)
        rest = {
            name: (item.attrs, item.dims, name == "rho" or item.values)
            for name, item in data.variables.items()
        }
        return data.rho.values[0].transpose(1, 2, 0), rest | not_ours(data.attrs.items())

    with warnings.catch_warnings(action="ignore"):
        labelled().to_zarr(folder / "in.zarr", encoding={"rho": {"chunks": (1, 4, 16, 16)}}, **options)
    return Sample(folder / "in.zarr", values(), read, LABELLED, on_map=True)


@sample(zarr_sharded_array={})
def zarr_array(folder):
    def read(path):
        array = zarr.open_array(path)
        return array[...], {"chunks": array.chunks, "shards": array.shards} | not_ours(array.attrs.items())

    layout = {"chunks": (8, 8, 6), "shards": (16, 16, 6), "attributes": {"wavelengths": WAVELENGTHS.tolist()}}
    zarr.create_array(folder / "in.zarr", data=values("f4"), **layout)
    return Sample(folder / "in.zarr", values("f4"), read, {"wavelengths": WAVELENGTHS})


def read_hdf5(path, names, order=(0, 1, 2), bands=2):
    with h5py.File(path) as file:
        items = {"/": file}
        file.visititems(lambda name, item: items.update({name: item}))
        rest = {name: not_ours(item.attrs.items()) for name, item in items.items()}
        for name, item in items.items():
            if isinstance(item, h5py.Dataset):
                rest[name]["stored"] = item.chunks, item.compression, name in names or item[()]
        cube = np.concatenate([file[name][...] for name in names], axis=bands).transpose(order)
        return cube, not_ours(rest.items()) | {"user block": path.read_bytes()[: file.userblock_size]}


@sample(neon={})
def neon(folder):
    name = "SJER/Reflectance/Reflectance_Data"
    with h5py.File(folder / "in.h5", "w") as file:
        cube = file.create_dataset(name, data=values(), chunks=(13, 13, 4), compression="gzip")
        cube.attrs.update(Data_Ignore_Value=-9999.0, Scale_Factor=10000.0)
        about = file.create_group("SJER/Reflectance/Metadata")
        about["Spectral_Data/Wavelength"], about["Spectral_Data/FWHM"] = WAVELENGTHS, FWHM
        about["Ancillary_Imagery/Weather_Quality_Indicator"] = values("uint8", 3)
        about["Coordinate_System/EPSG Code"] = "32633"
        about["Coordinate_System/Map_Info"] = (
            "UTM, 1.0, 1.0, 366015, 5807085, 30, 30, 33, North, WGS-84, units=Meters, 0"
        )
    expected = {"wavelengths": WAVELENGTHS, "fwhm": FWHM, "nodata": -9999}
    return Sample(folder / "in.h5", values(), partial(read_hdf5, names=[name]), expected, on_map=True)


@sample(prisma={})
def prisma(folder):
    cube, names = values("uint16"), [f"{PRISMA_FIELDS}/{name}_Cube" for name in ("VNIR", "SWIR")]
    centres = np.array([0, 900, 500, 2400, 1500, 0], "f4")
    with h5py.File(folder / "in.he5", "w") as file:
        for name, detector, span in zip(names, ("Vnir", "Swir"), (slice(0, 3), slice(3, 6)), strict=True):
            file[name] = cube[..., span].transpose(0, 2, 1)
            file[name.replace("Cube", "PIXEL_L2_ERR_MATRIX")] = np.zeros(file[name].shape, "u1")
            file.attrs.update({f"List_Cw_{detector}": centres[span], f"List_Fwhm_{detector}": FWHM[span]})
            file.attrs.update({f"L2Scale{detector}Min": 0.0, f"L2Scale{detector}Max": span.stop / 6})
        file.attrs.update(
            Product_ULcorner_easting=366030, Product_LRcorner_easting=366000 + 30 * COLS, Epsg_Code=32633
        )
        file.attrs.update(Product_ULcorner_northing=5807070, Product_LRcorner_northing=5807100 - 30 * ROWS)
    read = partial(read_hdf5, names=names, order=(0, 2, 1), bands=1)
    return Sample(
        folder / "in.he5",
        cube,
        read,
        {"wavelengths": centres, "fwhm": FWHM, "bad_bands": (0, 5)},
        on_map=True,
    )


@sample(hdf5_bands_first={})
def hdf5(folder):
    with h5py.File(folder / "in.h5", "w") as file:
        file["scan/data"], file["scan/wavelength"] = values(">f4").transpose(2, 0, 1), WAVELENGTHS
    read = partial(read_hdf5, names=["scan/data"], order=(1, 2, 0))
    return Sample(folder / "in.h5", values("f4"), read, {"wavelengths": WAVELENGTHS})


def as_matrix(cube):
    return cube.reshape(-1, cube.shape[2], order="F").T


def from_matrix(matrix):
    return matrix.T.reshape(ROWS, COLS, -1, order="F")


@sample(mat5={}, mat5_struct={"nested": True, "do_compression": True}, mat5_matrix={"matrix": True})
def mat5(folder, nested=False, matrix=False, **options):
    def read(path):
        found = scipy.io.loadmat(path, simplify_cells=True)
        cube = (found["scene"] if nested else found).pop("Y")
        return from_matrix(cube) if matrix else cube, not_ours(found.items())

    content = {"note": "text", "Y": as_matrix(values()) if matrix else values(), "wavelength": WAVELENGTHS}
    content |= {"nRow": np.uint8(ROWS), "nCol": np.uint8(COLS), "phase": np.array([1 + 2j, 3j])}
    content |= {"A": np.ones((2, ROWS * COLS)), "M": np.ones((BANDS, 2))} if matrix else {}
    scipy.io.savemat(folder / "in.mat", {"scene": content, "z": 1} if nested else content, **options)
    return Sample(folder / "in.mat", values(), read, {"wavelengths": WAVELENGTHS})


@sample(
    mat73={}, mat73_chunks={"chunks": (1, COLS, 20), "compression": "gzip"}, mat73_matrix={"matrix": True}
)
def mat73(folder, matrix=False, **options):
    def read(path):
        cube, rest = read_hdf5(path, ["s/Y"], (1, 0) if matrix else (2, 1, 0), bands=0)
        return from_matrix(cube) if matrix else cube, rest

    with h5py.File(folder / "in.mat", "w", userblock_size=512) as file:
        file.create_dataset("s/Y", data=(as_matrix(values("f8")) if matrix else values("f8")).T, **options)
        file["s/Y"].attrs["MATLAB_class"], file["s"].attrs["MATLAB_class"] = (
            np.bytes_("double"),
            np.bytes_("struct"),
        )
        file["nRow"], file["nCol"], file["truth"] = [[ROWS]], [[COLS]], np.ones((COLS, ROWS))
    with (folder / "in.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return Sample(folder / "in.mat", values("f8"), read)


@sample(png_rgba={"channels": 4}, png_grey16={"channels": 1, "dtype": "uint16"})
def png(folder, channels=3, dtype="uint8"):
    def read(path):
        with Image.open(path) as picture:
            pixels = np.atleast_3d(picture)
            return pixels[..., :3], not_ours(picture.info.items()) | {"alpha": pixels[..., 3:]}

    (text := PngImagePlugin.PngInfo()).add_text("Author", "A. Person")
    (exif := Image.Exif())[274] = 6
    pixels = values(dtype, channels)
    about = {"pnginfo": text, "dpi": (300, 300), "icc_profile": b"profile", "exif": exif}
    Image.fromarray(pixels.squeeze()).save(folder / "in.png", **about)
    return Sample(folder / "in.png", pixels[..., :3], read)


@sample(png_rgb16={"channels": 3}, png_rgba16={"channels": 4})
def deep_png(folder, channels):
    def read(path):
        with raster(path) as data:
            pixels = data.read().transpose(1, 2, 0)
            return pixels[..., :3], {"alpha": pixels[..., 3:]}

    with raster(folder / "in.png", "w", "PNG", COLS, ROWS, channels, dtype="uint16") as data:
        data.write(values("uint16", channels).transpose(2, 0, 1))
    return Sample(folder / "in.png", values("uint16", channels)[..., :3], read)


@sample(band_folder={})
def band_folder(folder):
    def read(path):
        cube = np.dstack([np.asarray(Image.open(path / name)) for name in names])
        return cube, {file.name: file.name in names or file.read_bytes() for file in path.iterdir()}

    (folder / "in").mkdir()
    centres = 200 * np.arange(1, 7) + 200
    names = [f"leaf_{centre}nm.png" for centre in centres]
    for band, name in enumerate(names):
        Image.fromarray(values("uint16")[..., band]).save(folder / "in" / name)
    Image.fromarray(values("uint8", 3)).save(folder / "in" / "leaf_RGB.png")
    (folder / "in" / "notes.txt").write_text("exposure 5 ms")
    return Sample(folder / "in", values("uint16"), read, {"wavelengths": centres})
