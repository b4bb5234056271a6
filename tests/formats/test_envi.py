"""ENVI as people really save it."""

import contextlib
import gzip

import numpy as np
import pytest
import spectral
from format_samples import raster, rewrite
from hypothesis import given, settings
from hypothesis import strategies as st

from clearcube import formats
from clearcube.formats.envi.header import Header

CUBE = np.arange(1000, 1000 + 6 * 4 * 3, dtype=np.uint16).reshape(6, 4, 3)
PLANES = CUBE.transpose(2, 0, 1).astype("<u2").tobytes()
CENTRES = "{450.0, 550.0, 650.25}"
TEXT = (
    "ENVI\ndescription = {rock}\nlines = 6\nsamples = 4\nbands = 3\ndata type = 12\n"
    f"byte order = 0\ninterleave = bsq\nwavelength = {CENTRES}\n"
)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def save(folder, old="", new="", *, data=PLANES, encoding="utf-8", names=("a.hdr", "a.dat")):
    (folder / names[0]).write_bytes(TEXT.replace(old, new).encode(encoding))
    (folder / names[1]).write_bytes(data)
    return [folder / name for name in names]


HABITS = {
    "shouting": {"old": TEXT, "new": TEXT.upper(), "names": ("a.HDR", "a.DAT")},
    "windows": {"old": "\n", "new": " \r\n", "encoding": "utf-8-sig"},
    "old mac": {"old": "\n", "new": "\r"},
    "cp1252": {"old": "rock", "new": "5 µm … 20 °C", "encoding": "cp1252"},
    "blank start": {"old": "ENVI\n", "new": "\n\nENVI\n\n"},
    "tabs": {"old": " = ", "new": "\t=\t"},
    "brace in a comment": {"old": "lines", "new": "; filter = {none\nlines"},
    "list over lines": {"old": CENTRES, "new": "\n{450.0\n; seen\n, 550.0\n, 650.25,\n}"},
    "empty value": {"old": "lines", "new": "site =\nlines"},
    "keys in the description": {"old": "rock", "new": "\nlines = 2\n"},
    "no byte order": {"old": "byte order = 0\n"},
    "big-endian": {
        "old": "order = 0",
        "new": "order = 1",
        "data": CUBE.transpose(2, 0, 1).astype(">u2").tobytes(),
    },
    "binary header": {"old": "lines", "new": "header offset = 5\nlines", "data": b"maker" + PLANES},
    "gzip": {"old": "lines", "new": "file compression = 1\nlines", "data": gzip.compress(PLANES)},
    "appended suffix": {"names": ("a.bsq.hdr", "a.bsq")},
    "dotted name": {"names": ("a_1.5.hdr", "a_1.5")},
    "maker's suffix": {"names": ("a.hdr", "a.cube")},
}


@pytest.mark.parametrize("habit", HABITS)
def test_reads_by_either_name_and_others_read_the_output(habit, tmp_path):
    (tmp_path / "a.png").write_bytes(b"a preview")
    for path in save(tmp_path, **HABITS[habit]):
        with formats.open(path) as image:
            np.testing.assert_array_equal(image, CUBE)
            assert image.wavelengths.tolist() == [450, 550, 650.25]
    rewrite(path, tmp_path / "out.hdr")
    other = spectral.open_image(tmp_path / "out.hdr")
    np.testing.assert_array_equal(other.open_memmap(), CUBE)
    assert other.bands.centers == [450, 550, 650.25]
    with raster(other.filename) as dataset:
        np.testing.assert_array_equal(dataset.read().transpose(1, 2, 0), CUBE)
        assert dataset.tags(3)["wavelength"] == "650.25"


FAULTS = {
    "truncated": {"data": PLANES[:-1]},
    "larger than its header": {"old": "samples = 4", "new": "samples = 3"},
    "no interleave": {"old": "interleave = bsq"},
    "no 'bands'": {"old": "bands = 3"},
    "complex": {"old": "= 12", "new": "= 9"},
    "data type, 7": {"old": "= 12", "new": "= 7"},
    "not a whole number": {"old": "lines = 6", "new": "lines = -6"},
    "empty": {"old": "lines = 6", "new": "lines = 0"},
    "10,000,000 rows": {"old": "lines = 6", "new": "lines = 99999999999999999999"},
    "2,000.0 GB": {"old": "6\nsamples = 4", "new": "9000000\nsamples = 900000"},
    "'lines' twice": {"old": "bands", "new": "Lines = 3\nbands"},
    "never closes": {"old": "25}", "new": ""},
    "'bbl' is not one number": {"old": "bands", "new": "bbl = {1, 0}\nbands"},
    "not a number": {"old": "bands", "new": "data ignore value = low\nbands"},
    "frame offsets": {"old": "bands", "new": "major frame offsets = {4, 0}\nbands"},
    "ESRI": {"old": TEXT, "new": "NROWS 6\nNCOLS 4\n"},
}


@pytest.mark.parametrize("cause", FAULTS)
def test_refusals_name_the_cause(cause, tmp_path):
    for path in save(tmp_path, **FAULTS[cause]):
        with pytest.raises(ValueError, match=cause):
            formats.open(path)


def test_a_missing_or_doubtful_partner_is_named(tmp_path):
    header, data = save(tmp_path)
    (tmp_path / "a.raw").write_bytes(PLANES)
    with pytest.raises(ValueError, match=r"a\.dat or a\.raw"):
        formats.open(header)
    with pytest.raises(FileNotFoundError, match="data file is missing"):
        formats.open(header.rename(tmp_path / "b.hdr"))
    with pytest.raises(FileNotFoundError, match=r"a\.hdr"):
        formats.open(data)


def test_a_list_of_the_wrong_length_is_noted_and_kept(tmp_path):
    header, _ = save(tmp_path, CENTRES, "{1, 2}")
    image = formats.open(header)
    assert image.wavelengths is None and "'wavelength'" in image.notes[0]
    rewrite(header, tmp_path / "out.hdr")
    assert "wavelength = {1, 2}" in (tmp_path / "out.hdr").read_text()


def test_comments_and_the_bytes_around_the_values_survive(tmp_path):
    header, _ = save(
        tmp_path, "lines", ";lens 23 mm\nheader offset = 5\nlines", data=b"maker" + PLANES + b"end"
    )
    rewrite(header, tmp_path / "out.hdr", provenance="}\nbands = 1 {")
    assert (tmp_path / "out.dat").read_bytes() == b"maker" + PLANES + b"end"
    assert ";lens 23 mm\n" in (tmp_path / "out.hdr").read_text()
    assert spectral.open_image(tmp_path / "out.hdr").shape == CUBE.shape


def test_long_lists_are_wrapped_for_gdal(tmp_path):
    centres = np.linspace(400, 2500, 900)
    text = f"ENVI\nwavelength = {{{','.join(map(str, centres))}}}"
    text += "\nlines=1\nsamples=2\nbands=900\ndata type=1\ninterleave=bip"
    rewrite(save(tmp_path, TEXT, text, data=bytes(1800))[0], tmp_path / "out.img")
    with raster(tmp_path / "out.img") as dataset:
        assert float(dataset.tags(899)["wavelength"]) == centres[898]


def test_an_output_never_takes_the_inputs_header(tmp_path):
    _, data = save(tmp_path)
    with pytest.raises(ValueError, match=r"a\.hdr would overwrite the input"):
        rewrite(data, tmp_path / "a.img", overwrite=True)


def test_replacing_a_pair_leaves_one_pair(tmp_path):
    header, _ = save(tmp_path)
    rewrite(header, tmp_path / "out.raw")
    rewrite(header, tmp_path / "out.hdr", CUBE + 1, overwrite=True)
    assert {path.name for path in tmp_path.glob("out*")} == {"out.hdr", "out.raw"}
    np.testing.assert_array_equal(formats.open(tmp_path / "out.hdr"), CUBE + 1)


fragments = st.sampled_from(
    [*"{}=;,\n\r -.09é\0", "bands", "bbl", "lines = 3", "1e999", "nan", "fwhm = {", "9" * 5000]
)
edits = st.lists(st.tuples(st.integers(0, len(TEXT)), st.integers(0, 6), fragments), max_size=5)


def edited(changes):
    text = TEXT
    for start, length, fragment in changes:
        text = text[:start] + fragment + text[start + length :]
    return text


@seeded
@given(changes=edits)
def test_a_damaged_header_opens_or_gets_a_message_of_our_own(changes, tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    try:
        with formats.open(save(folder, TEXT, edited(changes))[0]) as image:
            assert 0 <= len(PLANES) - image[:].nbytes < image[0].nbytes
    except ValueError as error:
        assert type(error.__cause__) is ValueError and "\n" not in str(error) and len(str(error)) < 500


@seeded
@given(text=edits.map(edited) | st.lists(fragments).map(lambda parts: "ENVI\n" + "".join(parts)))
def test_whatever_parses_is_written_with_the_same_fields(text):
    header = None
    with contextlib.suppress(ValueError):
        header = Header.parse(text)
    if header is not None:
        again = Header.parse(header.render().decode())
        assert again.names() == header.names()
        assert [again.items(key) for key in again.names()] == [header.items(key) for key in header.names()]
