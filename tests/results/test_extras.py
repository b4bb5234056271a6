import array_api_strict
import dask
import dask.array as da
import numpy as np
import pytest
from click.testing import CliRunner
from planted_scene import names, planted, read, save_envi
from shrinking_method import use_shrinking_method

from clearcube import denoise, denoise_file
from clearcube.cli import main
from clearcube.engine.arrays import to_host

NOISY = planted(80)[1].astype(np.float32)
NOISY[:3, :5], NOISY[..., 7] = np.nan, 1


@pytest.fixture(autouse=True)
def asked(monkeypatch):
    return use_shrinking_method(monkeypatch)


@pytest.mark.parametrize("memory", [None, "500KB"])
def test_uncertainty_is_computed_on_first_use_in_the_inputs_units_and_form(asked, memory):
    result = denoise(np.moveaxis(NOISY, 2, 0), band_axis=0, memory=memory)
    assert not any(wanted.uncertainty or wanted.components for wanted in asked)
    expected = np.abs(NOISY - np.insert(result.plan.units.offset, 7, np.nan))
    np.testing.assert_allclose(np.moveaxis(result.uncertainty, 0, 2), expected, atol=1e-6)
    assert result.uncertainty is result.uncertainty


def test_dask_another_device_and_the_command_give_the_same_extras(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    eager = denoise(NOISY, memory="900KB")
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("something was computed")):
        lazy = denoise(da.from_array(NOISY, chunks=20), memory="900KB")
        assert isinstance(lazy.uncertainty, da.Array)
    strict = denoise(
        array_api_strict.asarray(NOISY, device=array_api_strict.Device("device1")), memory="900KB"
    )
    save_envi(tmp_path / "scene.hdr", NOISY)
    line = "denoise scene.hdr -o out.hdr --uncertainty sigma.tif --factors mnf.hdr --memory 900KB"
    assert CliRunner().invoke(main, line.split()).exit_code == 0
    assert eager.component_images.shape == (80, 28, 2) and np.isnan(eager.component_images[:3, :5]).all()
    for name, file in (("uncertainty", "sigma.tif"), ("component_images", "mnf.hdr")):
        for other in (getattr(lazy, name).compute(), to_host(getattr(strict, name)), read(file)):
            np.testing.assert_array_equal(other, getattr(eager, name))


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"factors": "absent/mnf.tif"}, "does not exist"),
        ({"factors": "mnf.png"}, "not float32"),
        ({"uncertainty": "out.npy"}, "overwrite each other"),
        ({"uncertainty": "mask.npy", "mask": "mask.npy"}, "overwrite the input"),
    ],
)
def test_a_bad_extra_output_is_refused_before_any_work(outputs, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("scene.npy", NOISY)
    np.save("mask.npy", np.eye(80, 28))
    with pytest.raises((ValueError, OSError), match=message):
        denoise_file("scene.npy", "out.npy", **outputs, overwrite=True, progress=pytest.fail)
    assert names() == ["mask.npy", "scene.npy"]


def test_the_fitted_models_halo_leaves_no_seam():
    np.testing.assert_allclose(denoise(NOISY, memory="400KB").cube[4:], denoise(NOISY).cube[4:], atol=1e-5)
