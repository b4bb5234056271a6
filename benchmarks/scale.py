"""Peak memory and speed of `clearcube denoise` on a large cube, and on one with a tenth of its rows.

    python benchmarks/scale.py [--formats bil,bsq,tif] [--gigabytes 1.8] [--folder DIR]

The reference is Spectral Python's MNF filter in memory, plus a plain copy of the file. MNF of the large cube
would need several times its size in memory, so the small cube's is timed and multiplied by ten. Linux only;
the folder needs three times the cube's size.
"""

import argparse
import logging
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from measuring import print_table, timed
from scipy import ndimage

from clearcube import formats

COLS, BANDS = 1000, 200
# Real scenes have 40 or more components above their noise, each weaker than the last.
RANK, STRONGEST, WEAKEST = 50, 400, 1.5
ROWS_AT_ONCE, FIELD = 45, 15
INTERLEAVES = {"bil": (0, 2, 1), "bip": (0, 1, 2), "bsq": (2, 0, 1)}
FORMATS = (*INTERLEAVES, "npy", "tif", "h5", "nc", "zarr")


def scene_rows(rows: int) -> Iterator[np.ndarray]:
    """Textured fields, noise that differs by band and grows with the signal, stripes and hot values."""
    rng = np.random.default_rng(0)
    smooth = ndimage.gaussian_filter1d(rng.normal(size=(BANDS, RANK)), 1.5, axis=0)
    noise = 0.01 * np.exp(0.4 * np.sin(np.linspace(0, 9, BANDS)))
    strengths = STRONGEST * np.arange(1, RANK + 1) ** (np.log(WEAKEST / STRONGEST) / np.log(RANK))
    spectra = (strengths[:, None] * np.linalg.qr(smooth)[0].T * noise).astype(np.float32)
    striped = (rng.random((COLS, BANDS)) < 0.1) & (rng.random(BANDS) < 0.1)
    stripes = (striped * rng.normal(0, 2 * noise, striped.shape)).astype(np.float32)
    for start in range(0, rows, ROWS_AT_ONCE):
        height = min(ROWS_AT_ONCE, rows - start)
        fields = rng.standard_normal((height // FIELD + 1, COLS // FIELD + 1, RANK), np.float32)
        texture = ndimage.uniform_filter(rng.standard_normal((height, COLS, RANK), np.float32), (2, 2, 1))
        clean = (
            2
            + (0.8 * fields[np.arange(height)[:, None] // FIELD, np.arange(COLS) // FIELD] + texture)
            @ spectra
        )
        sigma = noise.astype(np.float32) * np.sqrt(np.abs(clean) / 4 + 0.5)
        noisy = clean + stripes + sigma * rng.standard_normal(clean.shape, np.float32)
        noisy.flat[rng.integers(0, noisy.size, noisy.size // 100_000)] = 10
        yield noisy


def write_scene(folder: Path, rows: int, name: str) -> Path:
    interleave = name if name in INTERLEAVES else "bip"
    order, header = INTERLEAVES[interleave], folder / "scene.hdr"
    shape = tuple((rows, COLS, BANDS)[axis] for axis in order)
    cube = np.memmap(header.with_suffix(".img"), "<f4", "w+", shape=shape).transpose(np.argsort(order))
    for index, block in enumerate(scene_rows(rows)):
        cube[index * ROWS_AT_ONCE : (index + 1) * ROWS_AT_ONCE] = block
    wavelengths = ",".join(str(400 + 10 * band) for band in range(BANDS))
    header.write_text(
        f"ENVI\nlines = {rows}\nsamples = {COLS}\nbands = {BANDS}\ndata type = 4\nbyte order = 0\n"
        f"interleave = {interleave}\nwavelength = {{{wavelengths}}}\n"
    )
    if name in INTERLEAVES:
        return header.with_suffix(".img")
    converted = folder / f"converted.{name}"
    with formats.open(header) as image, formats.create(converted, like=image) as writer:
        for start in range(0, rows, ROWS_AT_ONCE):
            writer.write(start, image[start : start + ROWS_AT_ONCE])
    header.with_suffix(".img").unlink()
    return converted


def mnf_seconds(path: Path) -> float:
    import yardstick

    logging.getLogger("spectral").setLevel(logging.ERROR)
    with formats.open(path) as image:
        return yardstick.mnf_seconds(np.asarray(image))


def copy_seconds(path: Path) -> float:
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        return timed(shutil.copytree if path.is_dir() else shutil.copyfile, path, Path(folder, "copy"))[1]


def denoise(path: Path) -> tuple[float, int]:
    """The command's seconds, start-up included, and its peak resident bytes, mapped pages included."""
    command = [sys.executable, "-c", "from clearcube.cli import main; main()", "denoise", str(path)]
    started = time.perf_counter()
    process = subprocess.Popen([*command, "-o", str(path.with_stem("clean"))], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"denoising {path.name} failed")
    return time.perf_counter() - started, usage.ru_maxrss * 1024


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call in another process: a child's peak memory starts from its parent's, which must stay small."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(names: list[str], few_rows: int, scratch: str | None) -> Iterator[list[str]]:
    mnf = None
    for name in names:
        for times in (1, 10):
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                path = apart(write_scene, Path(folder), few_rows * times, name)
                mnf = mnf or apart(mnf_seconds, path)
                reference = mnf * times + copy_seconds(path)
                seconds, peak = denoise(path)
            values = few_rows * times * COLS * BANDS
            size = [f"{few_rows * times}×{COLS}×{BANDS}", f"{4 * values / 1e9:.2f}", f"{peak / 1e9:.2f}"]
            speed = [f"{seconds:.1f}", f"{values / seconds / 1e6:.1f}"]
            yield [name, *size, *speed, f"{reference:.1f}", f"{seconds / reference:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--formats", default="bil", help=f"comma-separated, of {','.join(FORMATS)}")
    parser.add_argument("--gigabytes", type=float, default=1.8, help="the size of the large cube")
    parser.add_argument("--folder", help="where to put the temporary files")
    arguments = parser.parse_args()
    few_rows = round(arguments.gigabytes * 1e8 / (4 * COLS * BANDS))
    header = ["Format", "Cube", "GB", "Peak RSS, GB", "Seconds", "Million values/s", "MNF + copy, s"]
    print_table([*header, "Ratio"], measure(arguments.formats.split(","), few_rows, arguments.folder))


if __name__ == "__main__":
    main()
