"""TIFF, PNG, JPEG and folders of them: what is particular to each, and what a conversion loses."""

import numpy as np
import pytest
import rasterio
import tifffile
from format_samples import BANDS, COLS, FWHM, ROWS, SAMPLES, TRANSFORM, WAVELENGTHS, raster, rewrite, values
from PIL import Image

from clearcube import formats


def geotiff(path, cube, **options):
    dataset = raster(path, "w", "GTiff", COLS, ROWS, cube.shape[2], dtype=cube.dtype, **options)
    dataset.write(cube.transpose(2, 0, 1))
    return dataset


def test_enmap_takes_its_bands_from_the_xml_and_is_not_scaled_twice(tmp_path):
    geotiff(tmp_path / "A-SPECTRAL_IMAGE.TIF", values(), transform=TRANSFORM).close()
    bands = "".join(
        f"<bandID><wavelengthCenterOfBand>{centre}</wavelengthCenterOfBand><FWHMOfBand>{width}</FWHMOfBand>"
        "<GainOfBand>0.0001</GainOfBand></bandID>"
        for centre, width in zip(WAVELENGTHS, FWHM, strict=True)
    )
    xml = f"<level_X><specific><bandCharacterisation>{bands}</bandCharacterisation></specific></level_X>"
    (tmp_path / "A-METADATA.XML").write_text(xml)
    assert rewrite(tmp_path / "A-SPECTRAL_IMAGE.TIF", tmp_path / "B-SPECTRAL_IMAGE.TIF") == ()
    assert (tmp_path / "B-METADATA.XML").read_text() == xml
    assert "A-METADATA.XML" in rewrite(tmp_path / "A-SPECTRAL_IMAGE.TIF", tmp_path / "plain.tif")[0]
    for name in ("A-SPECTRAL_IMAGE.TIF", "plain.tif"):
        image = formats.open(tmp_path / name)
        np.testing.assert_equal([image.wavelengths, image.fwhm], [WAVELENGTHS, FWHM])
        assert image.dataset.scales == (1,) * BANDS


def test_a_mask_band_and_control_points_survive(tmp_path):
    missing, points = values()[..., 0] < 9000, [rasterio.control.GroundControlPoint(1, 2, 30, 40)]
    with geotiff(tmp_path / "in.tif", values(), gcps=points, crs="EPSG:4326") as dataset:
        dataset.write_mask(~missing)
        dataset.update_tags(1, STATISTICS_MEAN=3)
    rewrite(tmp_path / "in.tif", tmp_path / "out.tif")
    np.testing.assert_array_equal(formats.open(tmp_path / "out.tif").mask[3:9, ...], missing[3:9, :, None])
    with raster(tmp_path / "out.tif") as dataset:
        assert dataset.gcps[0][0].x == 30 and dataset.gcps[1] == "EPSG:4326" and not dataset.tags(1)


@pytest.mark.parametrize("nodata", [0, np.nan, -3.4028235e38])
def test_awkward_nodata_values_survive(nodata, tmp_path):
    geotiff(tmp_path / "in.tif", values("f4"), nodata=float(np.float32(nodata))).close()
    for name in ("out.tif", "out.hdr", "out.nc", "out.zarr"):
        rewrite(tmp_path / "in.tif", tmp_path / name)
        np.testing.assert_equal(np.float32(formats.open(tmp_path / name).nodata), np.float32(nodata))


def test_a_jpeg_compressed_tiff_comes_back_lossless(tmp_path):
    geotiff(tmp_path / "in.tif", values("u1", 3), compress="jpeg", photometric="ycbcr").close()
    assert "JPEG" in rewrite(tmp_path / "in.tif", tmp_path / "out.tif", values("u1", 3, seed=1))[0]
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out.tif"), values("u1", 3, seed=1))


def test_overviews_too_costly_to_rebuild_are_reported(tmp_path, monkeypatch):
    monkeypatch.setattr("clearcube.formats.tiff.geotiff.OVERVIEW_CACHE_BYTES", 1000)
    monkeypatch.setattr("clearcube.formats.tiff.geotiff.OVERVIEW_BANDS", 4)
    assert "overviews" in rewrite(SAMPLES["geotiff_tiled"](tmp_path).path, tmp_path / "out.tif")[0]


def test_an_old_outputs_side_file_does_not_describe_the_new_one(tmp_path):
    (tmp_path / "out.tif.aux.xml").write_text("<PAMDataset><SRS>EPSG:4326</SRS></PAMDataset>")
    rewrite(SAMPLES["geotiff"](tmp_path).path, tmp_path / "out.tif", overwrite=True)
    assert not (tmp_path / "out.tif.aux.xml").exists()


@pytest.mark.parametrize("first_page_only", [False, True])
def test_pages_cut_from_an_unlabelled_array_are_not_taken_for_bands(first_page_only, tmp_path):
    tifffile.imwrite(tmp_path / "in.tif", values(), truncate=first_page_only)
    rewrite(tmp_path / "in.tif", tmp_path / "out.tif", formats.open(tmp_path / "in.tif")[:] + 1)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out.tif"), values() + 1)
    assert formats.open(tmp_path / "in.tif").shape == values().shape


@pytest.mark.parametrize(("channels", "dtype"), [(2, "u1"), (4, "u1"), (2, "u2"), (4, "u2")])
def test_alpha_goes_from_png_to_tiff_and_back(channels, dtype, tmp_path):
    pixels = values(dtype, channels)
    pixels[:4, :, -1] = 0
    with raster(tmp_path / "in.png", "w", "PNG", COLS, ROWS, channels, dtype=pixels.dtype) as dataset:
        dataset.write(pixels.transpose(2, 0, 1))
    assert (
        rewrite(tmp_path / "in.png", tmp_path / "out.tif")
        == rewrite(tmp_path / "out.tif", tmp_path / "out.png")
        == ()
    )
    with raster(tmp_path / "out.png") as dataset:
        np.testing.assert_array_equal(dataset.read().transpose(1, 2, 0), pixels)
    np.testing.assert_array_equal(formats.open(tmp_path / "out.tif").mask, pixels[..., -1:] == 0)


def test_a_palette_is_read_as_its_colours(tmp_path):
    picture = Image.fromarray(values("u1", 3)).quantize(16)
    picture.save(tmp_path / "in.png", transparency=3)
    image = formats.open(tmp_path / "in.png")
    np.testing.assert_array_equal(image, picture.convert("RGB"))
    np.testing.assert_array_equal(image.mask[..., 0], np.asarray(picture) == 3)
    picture.save(tmp_path / "in.tif")
    with pytest.raises(ValueError, match="PALETTE"):
        formats.open(tmp_path / "in.tif")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_a_photo_keeps_its_orientation_and_colour_profile(suffix, tmp_path):
    (exif := Image.Exif())[274] = 3
    ramp = np.indices((ROWS, COLS, 3), np.uint8).sum(0, np.uint8)
    Image.fromarray(ramp).save(tmp_path / "in.jpg", exif=exif, icc_profile=b"profile", comment="mine")
    dropped = rewrite(tmp_path / "in.jpg", tmp_path / f"out{suffix}", ramp, provenance="ours")
    assert any("lossy" in phrase for phrase in dropped) == (suffix == ".jpg")
    with Image.open(tmp_path / f"out{suffix}") as picture:
        assert picture.getexif()[274] == 3 and picture.info["icc_profile"] == b"profile"
    image = formats.open(tmp_path / f"out{suffix}")
    np.testing.assert_allclose(image[:].astype(int), ramp, atol=3 * (suffix == ".jpg"))
    assert image.metadata.history == "ours"


def test_a_truncated_jpeg_is_refused(tmp_path):
    Image.fromarray(values("u1", 3)).save(tmp_path / "in.jpg")
    (tmp_path / "in.jpg").write_bytes((tmp_path / "in.jpg").read_bytes()[:-100])
    with pytest.raises(OSError, match="truncated"):
        formats.open(tmp_path / "in.jpg")[:]


@pytest.mark.parametrize(
    ("name", "output", "lost"),
    [
        ("envi_bil", "out.npy", ["wavelengths", "FWHM", "no-data value", "georeferencing", "tint"]),
        ("emit", "out.hdr", ["location/lat", "attributes"]),
        ("png_rgba", "out.hdr", ["transparency", "colour profile", "EXIF", "tEXt"]),
        ("band_folder", "out.tif", ["notes.txt"]),
    ],
)
def test_a_conversion_says_what_it_loses(name, output, lost, tmp_path):
    said = "; ".join(rewrite(SAMPLES[name](tmp_path).path, tmp_path / output))
    assert [phrase for phrase in lost if phrase not in said] == []


@pytest.mark.parametrize(
    ("name", "output", "cause"),
    [
        ("png_rgb16", "out.jpg", "holds uint8, not uint16"),
        ("emit", "out.png", "not float32"),
        ("prisma", "out.png", "1 or 3 bands, not 6"),
        ("npy", "out.xyz", "names no format"),
    ],
)
def test_a_conversion_that_would_change_the_values_is_refused(name, output, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        rewrite(SAMPLES[name](tmp_path).path, tmp_path / output)


def test_a_type_that_a_format_lacks_is_widened(tmp_path):
    np.save(tmp_path / "in.npy", values("f2"))
    assert "stored as float32" in rewrite(tmp_path / "in.npy", tmp_path / "out.hdr")[0]
    np.testing.assert_array_equal(formats.open(tmp_path / "out.hdr"), values("f2"))


def test_a_folders_series_are_told_apart_and_put_in_natural_order(tmp_path):
    for band, name in enumerate(["B2", "B8", "B8A", "B10", "dark1", "dark2"]):
        geotiff(tmp_path / f"{name}.tif", values()[..., band : band + 1], transform=TRANSFORM).close()
    with pytest.raises(ValueError, match=r"--variable .* 'B\*.tif' .* 'dark\*.tif'"):
        formats.open(tmp_path)
    np.testing.assert_array_equal(formats.open(tmp_path, variable="B*"), values()[..., :4])
    (tmp_path / "dark2.tif").unlink()
    image = formats.open(tmp_path)
    assert image.shape[2] == 4 and "dark1.tif" in image.notes[0]
    assert image.georeference().transform == TRANSFORM.to_gdal()


def test_a_folder_of_unlike_or_coloured_images_is_no_cube(tmp_path):
    for number in (1, 2):
        Image.fromarray(values("u1", 3)).save(tmp_path / f"holiday{number}.png")
    with pytest.raises(ValueError, match=r"holiday1\.png is in colour"):
        formats.open(tmp_path)[:]
    Image.new("L", (5, 5)).save(tmp_path / "holiday3.png")
    with pytest.raises(ValueError, match=r"holiday3\.png is 5 x 5"):
        formats.open(tmp_path)
