"""What every format must do."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import rasterio
from format_samples import COLS, ROWS, SAMPLES, TRANSFORM, rewrite, values

import clearcube
from clearcube import formats
from clearcube.formats import strips


@pytest.fixture(params=SAMPLES)
def sample(request, tmp_path):
    return SAMPLES[request.param](tmp_path)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def output_of(sample):
    return sample.path.with_stem("out")


def assert_described(image, sample):
    for name, expected in sample.expected.items():
        np.testing.assert_equal(getattr(image, name), expected)
    place = image.georeference()
    assert (place is not None) == sample.on_map
    if sample.on_map:
        np.testing.assert_allclose(place.transform, TRANSFORM.to_gdal())
        assert rasterio.CRS.from_user_input(place.crs).to_epsg() == 32633


def test_reads_stored_values_and_metadata(sample):
    with clearcube.open(sample.path) as image:
        assert (image.shape, image.dtype) == (sample.cube.shape, sample.cube.dtype.newbyteorder("="))
        assert_described(image, sample)
        for start, stop in ((0, ROWS), (30, 32), (3, 20), (17, ROWS), (5, 5)):
            block = image[start:stop, ...]
            assert block.flags.c_contiguous and block.dtype.isnative
            np.testing.assert_array_equal(block, sample.cube[start:stop])
            block[...] = 0
        np.testing.assert_array_equal(np.asarray(image), sample.cube)
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(image))[-1], sample.cube[-1])


@pytest.mark.parametrize("spilled", [False, True])
def test_only_the_values_change(sample, spilled, monkeypatch):
    if spilled:
        monkeypatch.setattr(strips, "SLAB_BYTES", 0)
        monkeypatch.setattr(strips, "TILE_BYTES", 1000)
    before = contents(sample.path.parent)
    new = values(sample.cube.dtype.name, sample.cube.shape[2], seed=1)
    dropped = rewrite(sample.path, output_of(sample), new, provenance="clearcube {test}")
    assert before.items() <= contents(sample.path.parent).items()
    assert set(dropped) <= {"compression"}

    cube, rest = sample.read(output_of(sample))
    assert cube.dtype.name == new.dtype.name
    np.testing.assert_array_equal(cube, new)
    np.testing.assert_equal(rest, sample.read(sample.path)[1])
    with formats.open(output_of(sample)) as image:
        np.testing.assert_array_equal(np.concatenate([image[:9], image[9:]]), new)
        assert image.format == "NumPy" or "clearcube" in image.metadata.history


def test_provenance_accumulates(sample):
    if sample.path.suffix != ".npy":
        rewrite(sample.path, output_of(sample), provenance="first")
        rewrite(output_of(sample), sample.path.with_stem("again"), provenance="second")
        assert formats.open(sample.path.with_stem("again")).metadata.history.split() == ["first", "second"]


def test_masks_are_not_scaled(sample):
    flags = (values(bands=sample.cube.shape[2]) % 2).astype(np.uint8)
    rewrite(sample.path, output_of(sample), flags, dtype=np.uint8, nodata=None, holds="mask")
    with formats.open(output_of(sample)) as image:
        np.testing.assert_array_equal(image[:], flags, strict=True)
        assert image.nodata is image.metadata.scales is image.metadata.offsets is image.mask is None


def test_factors_have_their_own_bands_on_the_same_grid(sample):
    factors = values("f4", 2)
    target = output_of(sample).with_suffix(sample.path.suffix.replace("png", "tif") or ".tif")
    rewrite(sample.path, target, factors, dtype="f4", nodata=np.nan, holds="factors", bands=2)
    with formats.open(target) as image:
        np.testing.assert_array_equal(image[:], factors, strict=True)
        assert image.wavelengths is image.metadata.scales is image.metadata.band_names is None
        assert_described(image, replace(sample, expected={}))


@pytest.mark.parametrize("suffix", [".hdr", ".tif", ".nc", ".mat", ".zarr"])
@pytest.mark.parametrize("name", ["envi_bsq", "geotiff", "emit", "prisma", "neon", "zarr2"])
def test_conversion_carries_the_metadata(name, suffix, tmp_path):
    sample = SAMPLES[name](tmp_path)
    rewrite(sample.path, tmp_path / f"out{suffix}")
    with formats.open(tmp_path / f"out{suffix}") as image, formats.open(sample.path) as original:
        np.testing.assert_array_equal(image[:], sample.cube, strict=True)
        assert_described(image, sample)
        np.testing.assert_equal(image.metadata.scales, original.metadata.scales)


def test_an_interrupted_write_leaves_nothing(sample):
    before = contents(sample.path.parent)
    with (
        pytest.raises(KeyboardInterrupt),
        formats.open(sample.path) as image,
        formats.create(output_of(sample), image) as writer,
    ):
        writer.write(0, image[:20])
        raise KeyboardInterrupt
    assert contents(sample.path.parent) == before


def test_overwrites_only_when_told_and_never_the_input(sample):
    rewrite(sample.path, output_of(sample))
    with pytest.raises(FileExistsError, match="--force"):
        rewrite(sample.path, output_of(sample))
    with pytest.raises(ValueError, match="overwrite the input"):
        rewrite(sample.path, sample.path, overwrite=True)
    new = np.ones((ROWS, COLS, sample.cube.shape[2]), sample.cube.dtype)
    rewrite(sample.path, output_of(sample), new, overwrite=True)
    np.testing.assert_array_equal(formats.open(output_of(sample))[:], new)


def test_a_truncated_file_is_refused(sample):
    files = [path for path in sample.path.parent.rglob("*") if path.is_file() and path.suffix != ".hdr"]
    files = [
        path
        for path in files
        if path.name != "leaf_RGB.png" and not path.name.endswith((".json", "metadata"))
    ]
    largest = max(
        (path for path in files if not path.name.startswith(".")), key=lambda path: path.stat().st_size
    )
    content = largest.read_bytes()
    for length in (len(content) - 30, len(content) * 3 // 4, len(content) // 3, 20, 0):
        largest.write_bytes(content[:length])
        with pytest.raises((ValueError, OSError), match=r"^cannot read [^\n]+$"):
            np.asarray(formats.open(sample.path))
