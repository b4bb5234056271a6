import os
from pathlib import Path

import numpy as np
import pytest
from format_samples import SAMPLES, rewrite, values

from clearcube.cli.destinations import destinations
from clearcube.files.clashes import output_files, refuse_clashes


@pytest.fixture(autouse=True)
def in_a_folder_of_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", values())
    for name in ("a_residual.npy", "one/b.img", "two/b.dat", "c.tif", "d.zarr"):
        Path(name).parent.mkdir(exist_ok=True)
        rewrite("a.npy", name)
    Path("c.hdr").write_text("ENVI\nfile type = TIFF\nlines = 37\nsamples = 21\nbands = 6\n")
    os.link("a.npy", "linked.npy")


@pytest.mark.parametrize(
    ("inputs", "named", "message"),
    [
        ("a.npy a_residual.npy", {"output": "out/", "residual": "./"}, "overwrite the input a_residual"),
        ("one/b.img two/b.dat", {"output": "out/"}, r"both be written to out.b\.hdr"),
        ("a.npy a_residual.npy", {"output": "out/", "residual": "out/"}, "both be written"),
        ("c.tif", {"output": "c.img"}, r"c\.hdr would overwrite the input"),
        ("c.tif", {"output": "e.tif", "residual": "e.hdr"}, "overwrite each other"),
        ("a.npy", {"output": "e.bil", "uncertainty": "e.bsq"}, "overwrite each other"),
        ("a.npy", {"output": "e.zarr", "report": "e.zarr/page.html"}, "overwrite each other"),
        ("a.npy", {"output": "linked.npy"}, "overwrite the input"),
        ("a.npy d.zarr", {"output": "d.zarr/"}, "overwrite the input d.zarr"),
    ],
)
def test_a_clash_is_refused_before_any_folder_is_made(inputs, named, message):
    with pytest.raises(ValueError, match=message):
        destinations(inputs.split(), named)
    assert not Path("out").exists()


def test_further_inputs_and_their_headers_are_safe():
    with pytest.raises(ValueError, match=r"overwrite the input one.b\.img"):
        refuse_clashes({"a.npy": {"output": "one/b.bsq"}}, also_read=[None, values(), "one/b.img"])


def test_a_wildcard_names_each_image_once_and_each_output_gets_a_name():
    named = dict.fromkeys(["output", "factors", "noise_table"], "out/")
    runs = destinations(["c.hdr", "c.tif", "one/b.hdr", "one/b.img"], named)
    assert {path: [file.name for file in run.values()] for path, run in runs.items()} == {
        "c.tif": ["c.tif", "c_factors.tif", "c.tif.csv"],
        "one/b.img": ["b.img", "b_factors.img", "b.img.csv"],
    }


def test_the_images_of_one_product_may_share_its_xml():
    names = [f"P-SPECTRAL_IMAGE_{detector}.TIF" for detector in ("VNIR", "SWIR")]
    for name in names:
        rewrite("a.npy", name)
    Path("P-METADATA.XML").write_text("<level_X/>")
    for source, outputs in destinations(names, {"output": "out/"}).items():
        rewrite(source, outputs["output"])
    assert len(list(Path("out").iterdir())) == 3


@pytest.mark.parametrize("suffix", [None, ".hdr", ".tif"])
@pytest.mark.parametrize("name", ["envi_bil", "geotiff", "tiff_imagej", "png_rgba", "emit"])
def test_what_is_foreseen_is_what_is_written(name, suffix, tmp_path):
    source = SAMPLES[name](tmp_path).path
    Path("in.wld").write_text("1\n0\n0\n-1\n5\n5\n")
    for data in Path().glob("in.*"):
        Path(f"{data}.aux.xml").write_text(
            '<PAMDataset><Metadata><MDI key="a">b</MDI></Metadata></PAMDataset>'
        )
    Path("out").mkdir()
    target = Path("out", "x" + (suffix or source.suffix))
    foreseen = output_files(target, source, with_sidecars=True)
    rewrite(source, target)
    assert {target} <= set(Path("out").iterdir()) <= set(foreseen)
