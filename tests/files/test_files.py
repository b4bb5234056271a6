import re
import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from planted_scene import SIGMA, assert_denoised, names, planted, read, save_envi, use_idle_method

import clearcube
from clearcube import denoise, denoise_file
from clearcube.execution.plan import Plan

CLEAN, NOISY = planted(80, 28, 24)


@pytest.fixture
def scene(tmp_path):
    stored = np.rint(NOISY * 1000).astype(np.int16)
    stored[:3, :9] = -9999
    good = ",".join("0" if band == 5 else "1" for band in range(24))
    return save_envi(tmp_path / "scene.hdr", stored, "data ignore value = -9999", f"bbl = {{{good}}}")


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_a_file_gets_the_rounded_result_of_its_array(scene, tmp_path, memory):
    summary = denoise_file(scene, tmp_path / "out.hdr", residual=tmp_path / "residual.npy", memory=memory)
    stored, written = read(scene), read(tmp_path / "out.hdr")
    expected = denoise(stored, nodata=-9999, bad_bands=[5], memory=memory)
    assert written.dtype == np.int16
    np.testing.assert_array_equal(written, np.rint(expected.cube))
    assert_denoised(written[3:, :, 6:] / 1000, CLEAN[3:, :, 6:])
    np.testing.assert_array_equal(np.load(tmp_path / "residual.npy"), stored - written)
    np.testing.assert_array_equal(summary.noise, expected.noise)
    assert (summary.unchanged_bands, summary.clipped_count) == ((5,), 0)
    assert f"clearcube {clearcube.__version__}: method auto" in (tmp_path / "out.hdr").read_text()


def test_flags_and_overflows_are_counted_over_all_strips(scene, tmp_path, monkeypatch):
    apply = Plan.apply

    def marking(plan, *arguments):
        piece = apply(plan, *arguments)
        marked = np.zeros(piece.cube.shape, bool)
        marked[:, 20, 2] = True
        cube = np.where(marked, 1e6, piece.cube)
        return replace(piece, cube=cube, replaced=marked, saturated=marked | marked[:, ::-1])

    monkeypatch.setattr(Plan, "apply", marking)
    summary = denoise_file(scene, tmp_path / "out.npy", replaced=tmp_path / "mask.hdr", memory="1MB")
    assert (summary.replaced_count, summary.saturated_count, summary.clipped_count) == (80, 160, 80)
    np.testing.assert_array_equal(read(tmp_path / "mask.hdr"), read(tmp_path / "out.npy") == 32767)
    assert "80 values" in summary.facts()["did not fit the dtype"]
    assert "no-data" in summary.facts()["not carried over"]


def test_memory_does_not_grow_with_the_rows(tmp_path, monkeypatch):
    use_idle_method(monkeypatch)
    peaks = []
    for rows in (150, 150, 1500):
        noisy = planted(rows, 40, 24)[1]
        np.save(tmp_path / "in.npy", noisy)
        tracemalloc.start()
        denoise_file(tmp_path / "in.npy", tmp_path / "out.npy", memory="2MB", overwrite=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < noisy.nbytes / 4
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), noisy, atol=1e-5)


@pytest.mark.parametrize("shape", [(16, 16, 350), (1, 12_000, 50), (16, 900, 100)])
def test_the_budget_that_a_refusal_names_holds(shape, tmp_path):
    np.save(tmp_path / "in.npy", planted(*shape)[1].astype(np.float32))
    run = partial(denoise_file, tmp_path / "in.npy", tmp_path / "out.npy", band_axis=2)
    with pytest.raises(ValueError, match=r"budget \(--memory\) of \d+MB") as refusal:
        run(memory="8MB")
    budget = int(re.findall(r"(\d+)MB", str(refusal.value))[0]) << 20
    tracemalloc.start()
    run(memory=budget)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert budget / 3 < peak < budget


def test_spectra_to_keep_come_from_a_csv_file(scene, tmp_path):
    spectrum = np.sin(np.arange(24) * 2.0 + 1) * SIGMA
    np.savetxt(tmp_path / "gas.csv", spectrum, header="gas")
    summary = denoise_file(scene, tmp_path / "out.hdr", keep=tmp_path / "gas.csv")
    np.testing.assert_array_equal(summary.plan.settings.keep, [spectrum])


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"output": "scene.img"}, "overwrite the input"),
        ({"report": "scene.hdr"}, "overwrite the input"),
        ({"residual": "out.img"}, "overwrite each other"),
        ({"replaced": "absent/mask.npy"}, "does not exist"),
        ({"residual": "residual.xyz"}, "names no format"),
    ],
)
def test_a_bad_output_is_refused_before_any_work(scene, tmp_path, outputs, message):
    shares = []
    paths = {role: tmp_path / name for role, name in ({"output": "out.hdr"} | outputs).items()}
    with pytest.raises((ValueError, OSError), match=message):
        denoise_file(scene, **paths, overwrite=True, progress=shares.append)
    assert (shares, names(tmp_path)) == ([], ["scene.hdr", "scene.img"])


def test_an_interruption_leaves_nothing(scene, tmp_path):
    def interrupt(share):
        if share > 0.9:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        denoise_file(
            scene, tmp_path / "out.hdr", report=tmp_path / "out.html", memory="1MB", progress=interrupt
        )
    assert names(tmp_path) == ["scene.hdr", "scene.img"]
