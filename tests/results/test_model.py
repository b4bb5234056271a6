import json
import re
import zipfile
from pkgutil import resolve_name

import dask.array as da
import numpy as np
import pytest
import saved_models
import xarray as xr
from click.testing import CliRunner
from planted_scene import SIGMA, assert_denoised, names, planted, read, save_envi
from shrinking_method import Shrinking, use_shrinking_method

from clearcube import denoise, fit, load_model
from clearcube.cli import main
from clearcube.results.model_file import VERSION
from clearcube.results.model_types import TYPES

CLEAN, NOISY = planted(80)
LABELLED = xr.DataArray(NOISY, {"wavelength": 400.0 + 10 * np.arange(24)}, ("y", "x", "wavelength"))


@pytest.fixture(scope="module")
def model():
    return fit(LABELLED, method="mgmm")


@pytest.fixture(autouse=True)
def in_a_folder_with_a_model(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model.npz")


@pytest.mark.parametrize("name", saved_models.KINDS)
def test_every_kind_of_model_comes_back_from_its_file(name):
    (fitted := saved_models.fitted(name)).save("saved.npz")
    noisy = saved_models.scene(name, seed=2)[1]
    np.testing.assert_array_equal(denoise(noisy, model="saved.npz").cube, denoise(noisy, model=fitted).cube)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_the_files_of_every_format_version_filter_as_well_as_when_they_were_saved(version):
    folder = saved_models.FOLDER / str(version)
    for name, then in json.loads((folder / "errors.json").read_text("utf-8")).items():
        assert saved_models.error_left(name, folder / f"{name}.npz") <= 1.02 * then, name


def test_the_saved_files_hold_every_tag():
    held = set()
    for path in saved_models.FOLDER.glob("*/*.npz"):
        with zipfile.ZipFile(path) as archive:
            held |= set(re.findall(r'"type": "(.+?)"', archive.read("model.json").decode()))
    assert held == set(TYPES)


def test_each_tag_names_a_class_of_its_own():
    assert len({resolve_name(f"clearcube.{name}") for name in TYPES.values()}) == len(TYPES)


def test_crops_strips_and_dask_get_the_same_filter(model):
    whole = denoise(NOISY, model=model).cube
    assert_denoised(whole, CLEAN)
    for cube, expected, options in (
        (NOISY[30:, 5:], whole[30:, 5:], {}),
        (NOISY[:1, :1], whole[:1, :1], {}),
        (NOISY, whole, {"memory": "400KB"}),
        (da.from_array(NOISY, chunks=20), whole, {"memory": "400KB"}),
    ):
        np.testing.assert_allclose(denoise(cube, model=model, **options).cube, expected, atol=1e-4)


def test_what_is_missing_is_the_new_scenes_own(model):
    cube = NOISY.copy()
    cube[:9], cube[9:, :, 3], cube[9:, :, 5] = -9999, 0, cube[9:, :, 5] * 9
    result = denoise(cube, model=model, bad_bands=[5])
    assert (result.fill, result.unchanged_bands) == ((-9999,), (3, 5))
    np.testing.assert_array_equal(result.cube[..., [3, 5]], cube[..., [3, 5]])
    assert_denoised(result.cube[9:, :, 6:], CLEAN[9:, :, 6:])
    assert result.verdict.looks_like_noise


@pytest.mark.parametrize("needed", [False, True])
@pytest.mark.parametrize("memory", [None, "400KB"])
def test_a_saved_model_surveys_a_scene_only_if_it_needs_to(needed, memory, monkeypatch):
    use_shrinking_method(monkeypatch)
    monkeypatch.setattr(Shrinking, "needs_survey", needed)
    assert denoise(NOISY, model=fit(NOISY[:30]), memory=memory).model.surveyed_rows == 80 * needed


def test_scenes_of_any_size_all_have_a_say_in_one_model():
    other_clean, other = planted(30, 50, seed=5)
    other[:4] = -1
    alone, together = fit(NOISY, method="mgmm"), fit([NOISY, other], method="mgmm", nodata=-1)
    assert (alone.rank, together.rank > 4) == (3, True)
    np.testing.assert_allclose(together.noise, SIGMA, rtol=0.2)
    assert_denoised(denoise(other[4:], model=together).cube, other_clean[4:])


def test_the_commands_fit_several_files_and_apply_the_model(tmp_path):
    for name, part in (("a", NOISY[:50]), ("b", NOISY[30:, :20])):
        save_envi(tmp_path / f"{name}.hdr", part.astype(np.float32))
    for line in (
        "fit a.hdr a.img b.hdr -o both.npz --method mgmm",
        "denoise a.hdr b.hdr -o clean --model both.npz",
    ):
        assert CliRunner().invoke(main, line.split(), catch_exceptions=False).exit_code == 0
    np.testing.assert_allclose(read("clean/a.hdr")[30:, :20], read("clean/b.hdr")[:20], atol=1e-5)
    assert_denoised(read("clean/a.hdr"), CLEAN[:50])
    before = names()
    for line, message in (
        ("fit a.hdr -o both.npz", "already exists"),
        ("fit a.hdr b.hdr -o b.img --force", "overwrite the input"),
        ("denoise a.hdr -o c.hdr --model both.npz --report both.npz --force", "overwrite the input"),
    ):
        assert message in CliRunner().invoke(main, line.split()).stderr
    assert names() == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: denoise(NOISY[..., :20], model="model.npz"), "model has 24 bands, but the cube has 20"),
        (lambda: denoise(LABELLED[..., ::-1], model="model.npz"), "band 0 is at 400, but at 630"),
        (lambda: denoise(NOISY / 1e4, model="model.npz"), "same units"),
        (lambda: denoise(NOISY * 1e4, model="model.npz"), "same units"),
        (lambda: denoise(NOISY, model="model.npz", rank=2), "rank cannot be given with a model"),
        (lambda: denoise(NOISY, model="model.npz", method="ggmm"), "method cannot"),
        (lambda: denoise(NOISY, model=3), "must come from"),
        (lambda: fit(NOISY, NOISY[..., :5]), "input 1 has 5 bands"),
        (lambda: fit(NOISY, keep=NOISY[0, 0]), "give it to denoise"),
        (lambda: fit(NOISY[..., :3], method="mog", max_iter=1), "each picture by itself"),
        (lambda: fit([]), "at least one"),
    ],
)
def test_a_mismatch_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def rewritten(change):
    with zipfile.ZipFile("model.npz") as source, zipfile.ZipFile("changed.npz", "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name == "model.json":
                change(header := json.loads(content))
                content = json.dumps(header)
            target.writestr(name, content)
    return "changed.npz"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header: header.update(version=2), "format 2.*upgrade"),
        (lambda header: header.update(written_by="10.1.0", method="later"), "10.1.0.*upgrade"),
        (lambda header: header.update(format="other"), "not a clearcube model"),
        (lambda header: header.update(detectors=[]), "damaged"),
        (lambda header: header["detectors"][0]["model"].update(type="os:system"), "damaged"),
        (lambda header: header["detectors"][0]["model"]["fields"].pop("noise"), "damaged"),
        (lambda header: header["detectors"][0].update(bands=9), "damaged"),
        (
            lambda header: header["detectors"][0]["model"]["fields"].update(basis={"array": "0.npy"}),
            "damaged",
        ),
    ],
)
def test_a_changed_or_newer_file_gets_one_line(change, message):
    with pytest.raises(ValueError, match=f"^changed.npz .*{message}.*$"):
        load_model(rewritten(change))


def test_a_cut_or_flipped_file_is_refused_or_unharmed(model, tmp_path):
    whole, refused = (tmp_path / "model.npz").read_bytes(), 0
    for place in np.random.default_rng(0).integers(0, len(whole), 20):
        for content in (whole[:place], whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]):
            (tmp_path / "bad.npz").write_bytes(content)
            try:
                np.testing.assert_array_equal(load_model("bad.npz").model.basis, model.model.basis)
            except ValueError as error:
                refused += "damaged" in str(error)
    assert refused > 30
