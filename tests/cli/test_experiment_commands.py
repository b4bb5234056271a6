import csv
import json
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
from click.testing import CliRunner
from scipy import io, ndimage
from spectral import envi

import clearcube
from clearcube import metrics, simulate
from clearcube.cli import main
from clearcube.inputs import source

CLEAN = (ndimage.gaussian_filter(np.random.default_rng(0).random((70, 12, 5)), 1) * 4000).astype(np.uint16)


@pytest.fixture(autouse=True)
def in_a_folder_with_a_scene(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("clean.npy", CLEAN)


def run(line, status=0):
    outcome = CliRunner().invoke(main, line, catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return outcome


def test_simulate_and_metrics_give_what_the_functions_give(monkeypatch):
    monkeypatch.setattr(source, "STRIP_VALUES", 1)
    run("simulate clean.npy -o noisy.npy --case mixture --seed 2")
    noisy = simulate.add_noise(CLEAN, "mixture", seed=2)
    np.testing.assert_array_equal(np.load("noisy.npy"), noisy)
    assert json.loads(run("metrics clean.npy noisy.npy --json").stdout) == metrics.scores(CLEAN, noisy)
    assert (
        f"MPSNR  {metrics.mpsnr(CLEAN, noisy, peak=9):.2f} dB"
        in run("metrics clean.npy noisy.npy --peak 9").stdout
    )
    assert json.loads(run("metrics clean.npy clean.npy --json").stdout)["mpsnr"] is None


def test_no_data_and_bad_bands_get_no_noise_and_no_score():
    stored = CLEAN.copy()
    stored[:4] = 65535
    header = {"data ignore value": 65535, "bbl": [1, 0, 1, 1, 1], "wavelength": [1, 2, 3, 4, 5]}
    envi.save_image("clean.hdr", stored, metadata=header)
    run("simulate clean.hdr -o noisy.hdr --case iid")
    with clearcube.open("noisy.hdr") as image:
        noisy = np.asarray(image)
        assert list(image.wavelengths) == [1, 2, 3, 4, 5]
    assert (noisy[:4] == 65535).all() and (noisy[..., 1] == stored[..., 1]).all()
    assert json.loads(run("metrics clean.hdr noisy.hdr --json").stdout)["mpsnr"] == pytest.approx(26, abs=0.3)


def test_keeping_the_dtype_counts_what_is_saturated():
    below = np.count_nonzero(simulate.add_noise(CLEAN, "heavy").round() < 0)
    assert (
        f"{below} values did not fit" in run("simulate clean.npy -o a.npy --case heavy --keep-dtype").stdout
    )
    assert np.load("a.npy").dtype == np.uint16


def test_a_picture_stays_a_picture():
    iio.imwrite("clean.png", (CLEAN[..., :3] // 16).astype(np.uint8))
    run("simulate clean.png -o noisy.png --case photo1")
    assert metrics.mpsnr(iio.imread("clean.png"), iio.imread("noisy.png")) == pytest.approx(24.4, abs=0.4)


def test_metrics_reads_two_arrays_of_one_file():
    io.savemat("both.mat", {"truth": CLEAN, "guess": CLEAN * 1.1})
    line = "metrics both.mat both.mat --variable truth --estimate-variable guess --band-axis 2 --json"
    assert json.loads(run(line).stdout)["rse"] == pytest.approx(0.1)


def test_the_help_lists_every_case():
    assert set(simulate.CASES) <= set(run("simulate --help").stdout.replace(",", " ").split())


def test_compare_keeps_the_table_when_a_method_fails(monkeypatch):
    monkeypatch.setitem(sys.modules, "bm4d", None)
    outcome = run("compare clean.npy --methods bm4d,tdl --cases iid,stripes --csv out.csv", status=1)
    with Path("out.csv").open() as file:
        rows = {(row["method"], row["case"]): row for row in csv.DictReader(file)}
    assert len(rows) == 6 and ".[bm4d]" in rows["bm4d", "stripes"]["error"]
    assert float(rows["tdl", "iid"]["mpsnr"]) > float(rows["noisy", "iid"]["mpsnr"])
    assert f"{float(rows['tdl', 'iid']['mpsnr']):.2f}" in outcome.stdout
    assert iio.imread("out.png").std() > 10


def test_compare_real_draws_a_figure_by_default():
    assert "removed_rms" in run("compare clean.npy --real --methods tdl --bands 1").stdout
    assert iio.imread("clean_compare.png").std() > 10


def test_reproduce_gives_each_scene_its_papers_table():
    np.save("cube.npy", CLEAN[:12])
    np.save("photo.npy", CLEAN[:12, :, :3])
    printed = run("reproduce cube.npy photo.npy --skip bm4d,kbr,mgmm,ggmm,mog -o tables").stdout
    assert "| Case | Metric | noisy | tdl |" in printed and "| Case | Metric | noisy | ggmm-epll |" in printed
    with Path("tables/photo_compare.csv").open() as file:
        *_, noisy, last = csv.DictReader(file)
    assert f"| photo4 | RSE | {float(noisy['rse']):.4f} | {float(last['rse']):.4f} |" in printed


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("simulate clean.npy -o out.npy --case snow", "unknown case"),
        ("simulate clean.npy -o clean.npy --force", "overwrite the input"),
        ("simulate clean.npy -o taken.npy", "already exists"),
        ("metrics clean.npy taken.npy", "shape"),
        ("metrics clean.npy absent.npy", "absent.npy"),
        ("compare clean.npy --methods median --csv out.csv", "unknown method"),
        ("compare clean.npy --csv taken.npy", "already exists"),
        ("compare clean.npy --csv clean.npy --force", "overwrite the input"),
        ("compare clean.npy --csv absent/out.csv", "does not exist"),
        ("compare clean.npy --figure out.doc", "must end in"),
    ],
)
def test_mistakes_get_one_line_and_leave_nothing(line, cause):
    np.save("taken.npy", np.ones((4, 4, 5)))
    (message,) = run(line, status=1).output.splitlines()
    assert cause in message
    assert sorted(path.name for path in Path().iterdir()) == ["clean.npy", "taken.npy"]
