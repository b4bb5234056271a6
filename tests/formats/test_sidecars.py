"""Metadata where GDAL, QGIS, ground segments and microscopes put it."""

import h5py
import numpy as np
import pytest
import tifffile
import zarr
from format_samples import BANDS, COLS, FWHM, ROWS, SAMPLES, TRANSFORM, WAVELENGTHS, raster, rewrite, values
from PIL import Image

from clearcube import formats

LISTED = ", ".join(map(str, WAVELENGTHS))
WORLD = "30\n0\n0\n-30\n366030\n5807070\n"


def save(path, cube, driver="GTiff"):
    dataset = raster(path, "w", driver, COLS, ROWS, BANDS, dtype=cube.dtype)
    dataset.write(cube.transpose(2, 0, 1))
    return dataset


def test_an_aux_xml_is_read_and_copied_without_its_statistics(tmp_path):
    with save(tmp_path / "in.bsq", values(), "ENVI") as dataset:
        for band, centre in enumerate(WAVELENGTHS, 1):
            dataset.update_tags(
                band, wavelength=centre, bbl=int(band > 1), gain_mode="high", STATISTICS_MEAN=3
            )
    image = formats.open(tmp_path / "in.hdr")
    np.testing.assert_equal([image.wavelengths, image.bad_bands], [WAVELENGTHS, [0]])
    assert rewrite(tmp_path / "in.hdr", tmp_path / "out.hdr") == ()
    with raster(tmp_path / "out.bsq") as dataset:
        assert dataset.tags(2) == {"wavelength": "500.5", "bbl": "1", "gain_mode": "high"}
    assert "in.bsq.aux.xml" in rewrite(tmp_path / "in.hdr", tmp_path / "out.nc")[0]


def test_an_aux_xml_of_statistics_alone_is_no_loss(tmp_path):
    with save(tmp_path / "in.bsq", values(), "ENVI") as dataset:
        dataset.update_tags(1, STATISTICS_MEAN=3)
    assert "aux" not in str(rewrite(tmp_path / "in.hdr", tmp_path / "out.tif"))


@pytest.mark.parametrize("name", ["png_grey16", "tiff_imagej", "tiff_rgba16"])
def test_a_world_file_places_the_output_too(name, tmp_path):
    source = SAMPLES[name](tmp_path).path
    source.with_suffix(".wld").write_text(WORLD)
    source.with_suffix(".prj").write_text("a projection")
    for target in (source.with_stem("out"), tmp_path / "other.tif"):
        assert ("in.prj" in str(rewrite(source, target))) != target.with_suffix(".prj").exists()
        with raster(target) as dataset:
            assert dataset.transform == TRANSFORM


def test_an_old_outputs_world_file_does_not_place_the_new_one(tmp_path):
    (tmp_path / "out.pgw").write_text(WORLD)
    rewrite(SAMPLES["png_grey16"](tmp_path).path, tmp_path / "out.png", overwrite=True)
    assert not (tmp_path / "out.pgw").exists()


def test_an_envi_header_beside_a_tiff_is_read_and_copied(tmp_path):
    save(tmp_path / "in.tif", values()).close()
    text = f"ENVI\nfile type = TIFF\nlines = {ROWS}\nsamples = {COLS}\nbands = {BANDS}\n"
    text += f"wavelength = {{{LISTED}}}\ndata ignore value = -5\n"
    (tmp_path / "in.hdr").write_text(text)
    assert rewrite(tmp_path / "in.tif", tmp_path / "out.tif") == ()
    assert (tmp_path / "out.hdr").read_text() == text
    (tmp_path / "out.hdr").unlink()
    image = formats.open(tmp_path / "out.tif")
    np.testing.assert_equal([image.wavelengths, image.nodata], [WAVELENGTHS, -5])
    with pytest.raises(ValueError, match="overwrite the input"):
        rewrite(tmp_path / "in.tif", tmp_path / "in.img", overwrite=True)
    (tmp_path / "in.hdr").write_text(text.replace(f"lines = {ROWS}", "lines = 2"))
    image = formats.open(tmp_path / "in.tif")
    assert image.wavelengths is None and "in.hdr" in image.notes[0]


def test_a_raw_files_header_is_not_its_namesake_tiffs(tmp_path):
    header = SAMPLES["envi_bil"](tmp_path).path
    save(tmp_path / "in.tif", values()).close()
    assert formats.open(tmp_path / "in.tif").wavelengths is None
    rewrite(header, tmp_path / "in.tif", overwrite=True)
    assert header.exists()


@pytest.mark.parametrize("place", ["ENVI domain", "band domain", "IMAGERY", "names"])
def test_wavelengths_are_found_in_any_domain(place, tmp_path):
    with save(tmp_path / "in.tif", values()) as dataset:
        if place == "ENVI domain":
            dataset.update_tags(ns="ENVI", wavelength=f"{{{LISTED}}}", wavelength_units="Micrometers")
        for band, centre in enumerate(WAVELENGTHS, 1):
            if place == "band domain":
                dataset.update_tags(band, ns="SPECTRAL", WAVELENGTH=centre, wavelength_units="Micrometers")
            elif place == "IMAGERY":
                dataset.update_tags(band, ns="IMAGERY", CENTRAL_WAVELENGTH_UM=centre)
            elif place == "names":
                dataset.set_band_description(band, f"band {band} ({centre} Micrometers)")
    image = formats.open(tmp_path / "in.tif")
    np.testing.assert_equal([image.wavelengths, image.wavelength_units], [WAVELENGTHS, "Micrometers"])


@pytest.mark.parametrize(("dtype", "own", "scale"), [("i2", 1, 1e-4), ("f4", 1, 1), ("i2", 0.5, 0.5)])
def test_a_products_gains_apply_only_to_counts_without_a_scale(dtype, own, scale, tmp_path):
    with save(tmp_path / "A-SPECTRAL_IMAGE.TIF", values(dtype)) as dataset:
        dataset.scales = [own] * BANDS
    bands = "".join(
        f"<bandID><FWHMOfBand>{width}</FWHMOfBand><GainOfBand>1e-4</GainOfBand></bandID>" for width in FWHM
    )
    (tmp_path / "A-METADATA.XML").write_text(
        f"<other><bandCharacterisation>{bands}</bandCharacterisation></other>"
    )
    assert "EnMAP" not in formats.open(tmp_path / "A-SPECTRAL_IMAGE.TIF").format
    rewrite(tmp_path / "A-SPECTRAL_IMAGE.TIF", tmp_path / "out.img")
    with raster(tmp_path / "out.img") as dataset:
        assert dataset.scales == (scale,) * BANDS


def test_a_sensor_is_named_only_if_the_file_says_so(tmp_path):
    path = SAMPLES["emit"](tmp_path).path
    assert formats.open(path).format == "netCDF"
    with h5py.File(path, "r+") as file:
        file.attrs["instrument"] = "EMIT"
    assert formats.open(path).format == "EMIT netCDF"


@pytest.mark.parametrize(("axes", "order"), [("YXC", (0, 1, 2)), ("YEX", (0, 2, 1)), ("CXY", (2, 1, 0))])
def test_a_tiffs_axis_names_say_where_the_bands_are(axes, order, tmp_path):
    tifffile.imwrite(tmp_path / "in.tif", values().transpose(order), metadata={"axes": axes})
    np.testing.assert_array_equal(formats.open(tmp_path / "in.tif"), values())


def test_ome_gives_wavelengths_and_its_pyramid_is_listed(tmp_path):
    stack, about = values().transpose(2, 0, 1), {"Channel": {"EmissionWavelength": WAVELENGTHS.tolist()}}
    with tifffile.TiffWriter(tmp_path / "in.ome.tif") as file:
        file.write(stack, subifds=1, metadata={"axes": "CYX"} | about)
        file.write(stack[:, ::2, ::2], subfiletype=1)
    assert "pyramid" in rewrite(tmp_path / "in.ome.tif", tmp_path / "out.ome.tif")[0]
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out.ome.tif"), stack)
    np.testing.assert_array_equal(formats.open(tmp_path / "out.ome.tif").wavelengths, WAVELENGTHS)


def test_separate_ome_images_are_not_joined(tmp_path):
    with tifffile.TiffWriter(tmp_path / "in.ome.tif") as file:
        for seed in (0, 1):
            file.write(values(seed=seed).transpose(2, 0, 1), metadata={"axes": "CYX"})
    with pytest.raises(ValueError, match="2 separate images"):
        formats.open(tmp_path / "in.ome.tif")


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr_gives_its_finest_level_and_keeps_no_stale_one(version, tmp_path):
    root, stack = zarr.create_group(tmp_path / "in.zarr", zarr_format=version), values().transpose(2, 0, 1)
    root.create_array("0", data=stack), root.create_array("1", data=stack[:, ::2, ::2])
    axes = [{"name": "c", "type": "channel"}, {"name": "y"}, {"name": "x"}]
    about = {"multiscales": [{"axes": axes, "datasets": [{"path": "0"}, {"path": "1"}]}]}
    root.attrs.put(about if version == 2 else {"ome": about})
    assert "pyramid" in rewrite(tmp_path / "in.zarr", tmp_path / "out.zarr", values(seed=1))[0]
    out = zarr.open_group(tmp_path / "out.zarr")
    np.testing.assert_array_equal(out["0"][...], values(seed=1).transpose(2, 0, 1))
    assert list(out) == ["0"] and out.attrs.get("ome", out.attrs)["multiscales"][0]["datasets"] == [
        {"path": "0"}
    ]


@pytest.mark.parametrize("navigates", [(True, True, False), (True, False, False)], ids=["spectra", "images"])
def test_hyperspy_says_where_its_spectra_are(navigates, tmp_path):
    cube, spectral = values(bands=50), 2 if navigates[1] else 0
    with h5py.File(tmp_path / "in.hspy", "w") as file:
        file["Experiments/scan/data"] = np.moveaxis(cube, 2, spectral)
        for axis, navigate in enumerate(navigates):
            about = {
                "navigate": navigate,
                "name": "_None_",
                "offset": 100 + axis,
                "scale": 0.5,
                "units": "eV",
            }
            file.create_group(f"Experiments/scan/axis-{axis}").attrs.update(about)
    rewrite(tmp_path / "in.hspy", tmp_path / "in.hdr")
    image = formats.open(tmp_path / "in.hspy")
    np.testing.assert_equal([image[:], image.wavelengths], [cube, 100 + spectral + np.arange(50) / 2])
    assert (image.wavelength_units, image.notes) == ("eV", ())


def test_a_folders_bands_keep_their_own_world_files(tmp_path):
    (tmp_path / "in").mkdir()
    for band in range(3):
        Image.fromarray(values("u1")[..., band]).save(tmp_path / "in" / f"b{band}.png")
        (tmp_path / "in" / f"b{band}.pgw").write_text(WORLD)
    for _ in range(2):
        assert rewrite(tmp_path / "in", tmp_path / "out", overwrite=True) == ()
    assert formats.open(tmp_path / "out").georeference().transform == TRANSFORM.to_gdal()
    (tmp_path / "in" / "b1.pgw").write_text(WORLD.replace("366", "466"))
    assert "georeferencing" in str(rewrite(tmp_path / "in", tmp_path / "out.tif"))
