"""On a real GPU, every path gives what the CPU gives. Without one, these tests are skipped."""

import numpy as np
import pytest
from click.testing import CliRunner
from landscape import SIGMA, decibels_lost, landscape, rms, with_noise
from planted_scene import read, save_envi

from clearcube import denoise, fit, metrics
from clearcube.cli import main
from clearcube.engine import layout
from clearcube.simulate import add_noise
from clearcube.simulate.cases import CASES, PHOTO_CASES

cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.skipif(not cupy.cuda.is_available(), reason="needs a GPU")

CLEAN = landscape(120, 96, 60).astype(np.float32)
NOISY = with_noise(CLEAN).astype(np.float32)
STRIPS = "12MB"


@pytest.fixture(autouse=True)
def same_strips(monkeypatch):
    """A tight budget would give the GPU shorter strips than the CPU, and with them another sample."""
    monkeypatch.setattr(layout, "GPU_BYTES", 0)


def assert_alike(found, expected, clean=CLEAN):
    """Rounding differs, and tips a few decisions; the error must not change."""
    there = np.isfinite(expected)
    np.testing.assert_array_equal(np.isfinite(found), there)
    assert abs(decibels_lost(found[there], expected[there], clean[there])) < 0.05
    assert rms((found - expected)[there]) < 0.2 * rms((expected - clean)[there])


@pytest.mark.parametrize("memory", [None, STRIPS])
@pytest.mark.parametrize("case", [case for case in CASES if case not in PHOTO_CASES])
def test_each_kind_of_noise(case, memory):
    noisy = add_noise(CLEAN, case).astype(np.float32)
    result = denoise(cupy.asarray(noisy), memory=memory)
    assert isinstance(result.cube, cupy.ndarray) and isinstance(result.replaced, cupy.ndarray)
    assert_alike(cupy.asnumpy(result.cube), denoise(noisy, memory=memory).cube)


@pytest.mark.parametrize("bands", [1, 3, 8, 60])
@pytest.mark.parametrize("method", ["auto", "mgmm", "ggmm", "mog"])
def test_each_method(method, bands):
    clean = landscape(72, 64, bands, materials=2)
    noisy = with_noise(clean)
    try:
        expected = denoise(noisy, method=method).cube
    except ValueError as refusal:
        with pytest.raises(ValueError, match=str(refusal)[:20]):
            denoise(noisy, method=method, device="cuda")
        return
    assert_alike(denoise(noisy, method=method, device="cuda").cube, expected, clean)


@pytest.mark.parametrize("memory", [None, STRIPS])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "int32", "float16", "float64"])
def test_each_type_with_gaps_fill_and_highlights(dtype, memory):
    stored = np.rint(NOISY * 150).clip(1, 250).astype(dtype)
    stored[:, :6], stored[50:55, 50:55], stored[:, 30, 7], stored[..., 5] = 0, 255, 0, 1
    stored[20:24, 40] = 251
    options = {"mask": np.eye(120, 96, dtype=bool), "nodata": 251, "bad_bands": [9], "memory": memory}
    result, expected = denoise(cupy.asarray(stored), **options), denoise(stored, **options)
    assert result.cube.dtype == expected.cube.dtype
    assert np.abs(cupy.asnumpy(result.cube) - expected.cube).mean() < 0.02 * 150 * SIGMA
    for name in ("replaced", "saturated"):
        assert np.mean(cupy.asnumpy(getattr(result, name)) != getattr(expected, name)) < 1e-4


@pytest.mark.parametrize(
    "options",
    [{"keep": np.hanning(60)}, {"rank": 3}, {"strength": 0.5}, {"steps": "destripe"}, {"noise": SIGMA}],
    ids=lambda options: next(iter(options)),
)
def test_options_and_what_a_result_offers(options):
    noisy = add_noise(CLEAN, "mixture").astype(np.float32)
    noisy[3, :9] = np.nan
    result, expected = denoise(cupy.asarray(noisy), **options), denoise(noisy, **options)
    assert_alike(cupy.asnumpy(result.cube), expected.cube)
    for name in ("uncertainty", "residual"):
        found, wanted = cupy.asnumpy(getattr(result, name)), getattr(expected, name)
        assert np.nanmedian(np.abs(found - wanted)) < 0.02 * np.nanmedian(np.abs(wanted)) + 1e-6
    assert result.component_images.shape == expected.component_images.shape
    assert result.facts().keys() == expected.facts().keys()
    np.testing.assert_allclose(result.noise_correlation, expected.noise_correlation, atol=0.03)


def test_a_model_that_was_fitted_on_the_gpu_serves_the_cpu(tmp_path):
    fit(cupy.asarray(NOISY), memory=STRIPS).save(tmp_path / "model.npz")
    assert_alike(denoise(NOISY, model=tmp_path / "model.npz").cube, denoise(NOISY, memory=STRIPS).cube)


def test_bands_first_and_back_to_the_cpu():
    result = denoise(cupy.asarray(NOISY.transpose(2, 0, 1)), band_axis=0, device="cpu")
    np.testing.assert_allclose(cupy.asnumpy(result.cube).transpose(1, 2, 0), denoise(NOISY).cube, atol=1e-5)


def test_metrics_take_gpu_arrays():
    assert metrics.mpsnr(cupy.asarray(CLEAN), cupy.asarray(NOISY)) == pytest.approx(
        metrics.mpsnr(CLEAN, NOISY)
    )


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_envi(tmp_path / "scene.hdr", add_noise(CLEAN, "stripes").astype(np.float32))
    for device in ("cpu", "cuda"):
        line = f"denoise scene.hdr -o {device}.hdr --uncertainty {device}.npy --device {device}"
        run = CliRunner().invoke(main, [*line.split(), "--memory", STRIPS], catch_exceptions=False)
        assert run.exit_code == 0, run.output
    assert_alike(read("cuda.hdr"), read("cpu.hdr"))
    np.testing.assert_allclose(np.load("cuda.npy").mean(), np.load("cpu.npy").mean(), rtol=0.01)
