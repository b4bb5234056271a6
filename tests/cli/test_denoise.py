import signal
import subprocess
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
from click.testing import CliRunner
from planted_scene import SIGMA, assert_denoised, names, planted, read, save_envi

from clearcube.cli import main

CLEAN, NOISY = planted()


@pytest.fixture(autouse=True)
def in_a_folder_with_a_scene(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("scene.npy", NOISY)


def denoise(line):
    return CliRunner().invoke(main, ["denoise", *line.split()], catch_exceptions=False)


def test_one_file_is_denoised_summarised_and_overwritten_only_by_force():
    run = denoise("scene.npy -o out.npy")
    assert (run.exit_code, run.stderr) == (0, "")
    assert "40 rows, 28 columns, 24 bands" in run.stdout and "in the median band" in run.stdout
    assert_denoised(np.load("out.npy"), CLEAN)
    assert "--force" in denoise("scene.npy -o out.npy --rank 2").stderr
    assert "auto, rank 2" in denoise("scene.npy -o out.npy --rank 2 --force").stdout


def test_a_methods_own_options_reach_it():
    np.save("scene.npy", CLEAN + SIGMA * np.random.default_rng(0).standard_t(2, CLEAN.shape))
    run = denoise("scene.npy -o out.hdr --method ggmm --components 2 --no-per-band --max-iter 1")
    assert "not converged" in run.stdout
    assert "max_iter 1; components 2; per_band False" in Path("out.hdr").read_text()


def test_many_inputs_go_to_folders_and_a_bad_one_stops_no_other(tmp_path):
    save_envi(tmp_path / "pair.hdr", NOISY.astype(np.float32))
    (tmp_path / "bad.npy").write_text("nothing")
    iio.imwrite("photo.jpg", (NOISY[..., :3] * 70).astype(np.uint8))
    run = denoise("bad.npy pair.hdr pair.img photo.jpg -o clean --residual clean --report pages/")
    assert run.exit_code == 1
    assert ["bad.npy" in line for line in run.stderr.splitlines()] == [True, False]
    assert "1 of 3 files failed" in run.stderr
    assert {"pair.hdr", "pair_residual.img", "photo.png", "photo_residual.tif"} <= set(names("clean"))
    assert names("pages") == ["pair.img.html", "photo.jpg.html"]
    assert_denoised(read("clean/pair.hdr"), CLEAN)


def test_a_lone_input_may_go_into_a_folder():
    assert denoise("scene.npy -o clean/ --report page.html").exit_code == 0
    assert (names("clean"), names()) == (["scene.npy"], ["clean", "page.html", "scene.npy"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent.npy -o out.npy", "absent.npy"),
        ("scene.npy -o . --force", "overwrite the input"),
        ("scene.npy other.npy -o out.npy", "names a folder"),
        ("scene.npy other/scene.npy -o clean", "would both be written"),
        ("scene.npy -o out.npy --memory lots", "such as 512MB"),
        ("scene.npy -o out.npy --solver irls", "no option 'solver'"),
        ("scene.npy -o out.npy --keep absent.csv", "absent.csv"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(line, message):
    run = denoise(line)
    assert (run.exit_code, run.stderr.count("\n"), names()) == (1, 1, ["scene.npy"])
    assert message in run.stderr


STALLS_AFTER_A_STRIP = """
import time
from clearcube.cli import main
from clearcube.files.sink import Sink

def stall(sink, piece, write=Sink.write):
    write(sink, piece)
    print("written", flush=True)
    # A signal that comes just before a sleep is seen only after it.
    for _ in range(1000):
        time.sleep(0.05)

Sink.write = stall
main("denoise scene.npy -o out.hdr --report out.html --memory 800KB".split())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_stops_the_run_cleanly(name):
    number = signal.Signals[name]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", STALLS_AFTER_A_STRIP], **pipes) as process:
        assert process.stdout.readline() == "written\n"
        process.send_signal(number)
        assert process.stderr.read() == "Stopped. No unfinished output was kept.\n"
    assert (process.returncode, names()) == (128 + number, ["scene.npy"])
