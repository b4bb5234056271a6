"""Whatever goes wrong, the input is untouched and no output looks finished."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from format_samples import SAMPLES, rewrite, values

from clearcube import formats
from clearcube.formats.atomic import staged

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and locks")

# A limit on the size of files makes writes fail as a full disk does.
FULL_DISK = """
import resource, sys
from clearcube import formats
for source, target, limit in zip(sys.argv[1::3], sys.argv[2::3], map(int, sys.argv[3::3])):
    with formats.open(source) as image:
        cube = image[:]
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
        try:
            with formats.create(target, image, provenance="x") as writer:
                writer.write(0, cube[:20])
                writer.write(20, cube[20:])
        except OSError as error:
            print(error)
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
"""
FILLS_UP = """
import itertools, resource, sys
from clearcube import formats
from clearcube.formats.matlab import adapter
adapter.MAX_V5_BYTES = 0
image = formats.open(f"{sys.argv[1]}/in.npy")
for suffix, limit in itertools.product(["nc", "mat", "tif", "hdr", "npy"], [100, 18000]):
    try:
        with formats.create(f"{sys.argv[1]}/out.{suffix}", image) as writer:
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
            for row in range(len(image)):
                writer.write(row, image[row : row + 1])
    except OSError as error:
        print(error)
    resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
"""
KILLED = """
import os, sys
from clearcube import formats
with formats.open(sys.argv[1]) as image, formats.create(sys.argv[2], image) as writer:
    writer.write(0, image[:])
    os._exit(9)
"""


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)


@posix
def test_a_full_disk_gives_one_line_and_leaves_nothing(tmp_path):
    arguments = []
    for name, make in SAMPLES.items():
        (tmp_path / name).mkdir()
        sample = make(tmp_path / name)
        size = sample.path.stat().st_size if sample.path.is_file() and "envi" not in name else 1000
        for limit in (size // 4, size * 9 // 10):
            arguments += [sample.path, sample.path.with_stem("out"), limit]
    before = set(tmp_path.rglob("*"))
    run = python(FULL_DISK, *arguments)
    # libtiff prints lines of its own, past every handler.
    assert run.returncode == 0 and all(line.startswith("_tiff") for line in run.stderr.splitlines()), (
        run.stderr
    )
    assert [line.split(":")[0] for line in run.stdout.splitlines()] == [
        f"cannot write {path}" for path in arguments[1::3]
    ]
    assert set(tmp_path.rglob("*")) == before


@posix
def test_a_disk_that_fills_during_the_run_gives_one_line(tmp_path):
    np.save(tmp_path / "in.npy", values("f4"))
    run = python(FILLS_UP, tmp_path)
    assert run.returncode == 0 and all(line.startswith("_tiff") for line in run.stderr.splitlines())
    assert [line[:12] for line in run.stdout.splitlines()] == ["cannot write"] * 10
    assert [path.name for path in tmp_path.iterdir()] == ["in.npy"]


@pytest.mark.parametrize("suffix", [".npy", ".hdr", ".tif", ".h5"])
def test_a_disk_without_room_is_refused_before_the_work(suffix, tmp_path, monkeypatch):
    image = formats.open(SAMPLES["npy"](tmp_path).path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(OSError, match="No space left"):
        formats.create(tmp_path / f"out{suffix}", image).__enter__()


@posix
def test_a_killed_run_leaves_nothing_finished_and_the_next_one_tidies_up(tmp_path):
    source = SAMPLES["envi_bsq"](tmp_path).path
    assert python(KILLED, source, tmp_path / "out.hdr").returncode == 9
    (left,) = tmp_path.glob("*out*")
    assert left.name.startswith(".") and not list(left.glob("*.hdr"))
    rewrite(source, tmp_path / "out.hdr")
    assert not left.exists()


def test_a_run_under_way_is_not_tidied_away_or_overwritten(tmp_path):
    with pytest.raises(FileExistsError), staged(tmp_path / "page.html") as slow:
        slow.write_text("slow")
        with staged(tmp_path / "page.html") as quick:
            quick.write_text("quick")
        assert slow.exists()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["quick"]


def test_a_read_only_or_missing_folder_is_named(tmp_path, monkeypatch):
    def denied(*_):
        raise PermissionError(13, "Permission denied")

    source = SAMPLES["npy"](tmp_path).path
    with pytest.raises(FileNotFoundError, match="absent does not exist"):
        rewrite(source, tmp_path / "absent" / "out.npy")
    # Simulated, since the superuser may write anywhere.
    monkeypatch.setattr(tempfile, "mkdtemp", denied)
    with pytest.raises(PermissionError, match=r"out\.npy: Permission denied"):
        rewrite(source, tmp_path / "out.npy")


@pytest.mark.parametrize("failing_move", range(4))
def test_a_header_never_stands_beside_the_wrong_data(failing_move, tmp_path, monkeypatch):
    source, replace, moves = SAMPLES["envi_bil"](tmp_path).path, Path.replace, []
    rewrite(source, tmp_path / "out.hdr", provenance="old")

    def watched(path, target):
        if (tmp_path / "out.hdr").exists():
            np.testing.assert_array_equal(formats.open(tmp_path / "out.hdr"), values())
        moves.append(target)
        if len(moves) == failing_move + 1:
            raise KeyboardInterrupt
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", watched)
    with pytest.raises(KeyboardInterrupt):
        rewrite(source, tmp_path / "out.hdr", values(seed=1), overwrite=True)
    np.testing.assert_array_equal(formats.open(tmp_path / "out.hdr"), values())


def test_an_output_is_on_disk_before_it_replaces_a_file(tmp_path, monkeypatch):
    source, synced = SAMPLES["envi_bil"](tmp_path).path, set()
    rewrite(source, tmp_path / "out.hdr")
    old = (tmp_path / "out.hdr").stat().st_ino

    def fsync(handle):
        assert (tmp_path / "out.hdr").stat().st_ino == old
        synced.add(os.fstat(handle).st_ino)

    monkeypatch.setattr(os, "fsync", fsync)
    rewrite(source, tmp_path / "out.hdr", overwrite=True)
    assert synced == {path.stat().st_ino for path in tmp_path.glob("out.*")}


def test_force_never_takes_another_scenes_header(tmp_path):
    source = SAMPLES["npy"](tmp_path).path
    rewrite(source, tmp_path / "out.dat")
    with pytest.raises(FileExistsError, match=r"header of out\.dat"):
        rewrite(source, tmp_path / "out.img", overwrite=True)


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_link_to_the_input_is_the_input(link, tmp_path):
    source = SAMPLES["npy"](tmp_path).path
    link(source, tmp_path / "alias.npy")
    for pair in ((source, tmp_path / "alias.npy"), (tmp_path / "alias.npy", source)):
        with pytest.raises(ValueError, match="overwrite the input"):
            rewrite(*pair, overwrite=True)


@pytest.mark.parametrize(
    ("name", "folder"), [("zarr3", "mine.zarr"), ("band_folder", "mine"), ("npy", "mine.npy")]
)
def test_force_never_deletes_a_folder_of_other_files(name, folder, tmp_path):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "thesis.txt").write_text("years of work")
    with pytest.raises(OSError, match="is a folder"):
        rewrite(SAMPLES[name](tmp_path).path, tmp_path / folder, overwrite=True)
    assert (tmp_path / folder / "thesis.txt").exists()


def test_wrong_or_missing_blocks_are_refused(tmp_path):
    image = formats.open(SAMPLES["npy"](tmp_path).path)
    for cause, blocks in {
        "never written": [(0, image[:5])],
        "written before": [(0, image[:]), (3, image[:1])],
        "does not fit": [(1, image[:])],
        "is float64": [(0, image[:] / 2)],
    }.items():
        with pytest.raises(ValueError, match=cause), formats.create(tmp_path / "out.npy", image) as writer:
            for start, block in blocks:
                writer.write(start, block)
    assert not (tmp_path / "out.npy").exists()


@pytest.mark.parametrize(
    "suffix", [".npy", ".tif", ".h5", ".nc", ".mat", ".png", ".jpg", ".hdr", ".img", ".xyz"]
)
def test_a_file_that_is_not_what_its_name_says_gets_one_line(suffix, tmp_path):
    (tmp_path / f"in{suffix}").write_text("<html>404 Not Found</html>\n" * 9)
    with pytest.raises((ValueError, OSError), match=r"^cannot read [^\n]+$"):
        formats.open(tmp_path / f"in{suffix}")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(5), "not .rows, cols, bands."),
        (np.zeros((2, 3, 4, 5)), "not .rows, cols, bands."),
        (np.zeros(()), "not .rows, cols, bands."),
        (np.zeros((0, 3, 4)), "empty"),
        (np.zeros((2, 3, 4), complex), "complex"),
        (np.zeros((2, 3, 4), object), "not real numbers"),
    ],
)
def test_arrays_that_are_no_cube_are_refused(array, cause, tmp_path):
    np.save(tmp_path / "in.npy", array)
    with pytest.raises(ValueError, match=cause):
        formats.open(tmp_path / "in.npy")
