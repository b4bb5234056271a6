"""Quality and speed of the default method on pictures.

    python benchmarks/photos.py [--pairs FOLDER] [--stacks CUBE.npy ...] [--large]

FOLDER holds 8-bit NAME_noisy.png and NAME_clean.png. The simulated cases need scikit-image, and add colour
BM3D where `bm3d` is installed. Each table is printed as Markdown.
"""

import argparse
import io
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from measuring import print_table
from PIL import Image
from skimage import data

import clearcube

RNG = np.random.default_rng(0)


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))


def psnr(clean: np.ndarray, picture: np.ndarray) -> float:
    return 20 * np.log10(255 / rms(np.clip(picture, 0, 255).astype(float) - clean))


def processor_seconds(task: Callable[[], Any]) -> tuple[Any, float]:
    started = time.process_time()
    return task(), time.process_time() - started


def noised(clean: np.ndarray, sigma: float) -> np.ndarray:
    return clean + sigma * RNG.standard_normal(clean.shape, np.float32)


def as_jpeg(picture: np.ndarray, quality: int) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(np.rint(picture).clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def pairs(folder: Path) -> Iterator[list[str]]:
    """A row for each group of photos whose names differ only after the last underscore."""
    groups: dict[str, list[list[float]]] = {}
    for path in sorted(folder.glob("*_noisy.png")):
        name = path.name.removesuffix("_noisy.png")
        noisy, clean = (np.asarray(Image.open(folder / f"{name}_{end}.png")) for end in ("noisy", "clean"))
        result, untouched = clearcube.denoise(noisy), clearcube.denoise(clean).cube
        covered = np.mean(np.abs(result.cube - clean) < 1.645 * np.asarray(result.uncertainty))
        ratio = rms(result.noise) / rms(noisy - clean.astype(float))
        scores = [psnr(clean, noisy), psnr(clean, result.cube), ratio, covered, rms(untouched - clean)]
        groups.setdefault(name.rpartition("_")[0], []).append(scores)
    groups["All"] = [row for rows in groups.values() for row in rows]
    for name, rows in groups.items():
        yield [name, *(f"{value:.2f}" for value in np.mean(rows, axis=0))]


def simulated() -> Iterator[list[str]]:
    colour, grey = data.astronaut(), data.camera()
    columns, struck = RNG.normal(size=grey.shape[1]), RNG.random(colour.shape[:2])[..., None]
    cases = {
        "Colour, σ = 20": (colour, noised(colour, 20)),
        "The same as JPEG, quality 75": (colour, as_jpeg(noised(colour, 20), 75)),
        "Colour, σ = 5, 2% salt and pepper": (
            colour,
            np.where(struck < 0.02, 255 * (struck < 0.01), noised(colour, 5)),
        ),
        "Grey, σ = 20": (grey, noised(grey, 20)),
        "Grey, σ = 5": (grey, noised(grey, 5)),
        "The same, offsets of σ = 8 on every column": (grey, noised(grey, 5) + 8 * columns),
        "The same, offsets of σ = 25 on 5% of columns": (
            grey,
            noised(grey, 5) + 25 * columns * (RNG.random(columns.shape) < 0.05),
        ),
    }
    for name, (clean, noisy) in cases.items():
        yield [name, f"{psnr(clean, noisy):.2f}", f"{psnr(clean, clearcube.denoise(noisy).cube):.2f}"]


def against_bm3d() -> Iterator[list[str]]:
    import bm3d

    clean = data.astronaut()
    noisy = noised(clean, 20)
    for name, task in {
        "`auto`, blind": lambda: clearcube.denoise(noisy).cube,
        "Colour BM3D, told σ": lambda: 255 * bm3d.bm3d_rgb(noisy / 255, 20 / 255),
    }.items():
        result, seconds = processor_seconds(task)
        yield [name, f"{psnr(clean, result):.2f}", f"{seconds:.1f}"]


def stacks(path: Path, counts: tuple[int, ...]) -> Iterator[list[str]]:
    """The gain in dB on a cube's first 128 × 128 pixels, averaged down to few bands."""
    cube = np.load(path)[:128, :128].astype(np.float32)
    cleans = [np.dstack([part.mean(axis=2) for part in np.array_split(cube, n, axis=2)]) for n in counts]
    for share in (0.005, 0.04):
        sigma = share * cube.max()
        errors = [rms(clearcube.denoise(noised(clean, sigma)).cube - clean) for clean in cleans]
        yield [path.stem, f"{share:.1%}", *(f"{20 * np.log10(sigma / error):.1f}" for error in errors)]


def large() -> Iterator[list[str]]:
    clean = np.pad(data.astronaut(), [(0, 4000 - 512), (0, 6000 - 512), (0, 0)], "symmetric")
    white = noised(clean, 10)
    for name, noisy in {"White, σ = 10": white, "JPEG, quality 90": as_jpeg(white, 90)}.items():
        result, seconds = processor_seconds(partial(clearcube.denoise, noisy))
        yield [name, f"{psnr(clean, noisy):.2f}", f"{psnr(clean, result.cube):.2f}", f"{seconds:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pairs", type=Path)
    parser.add_argument("--stacks", type=Path, nargs="+")
    parser.add_argument("--large", action="store_true", help="also time a 24-megapixel photo")
    options = parser.parse_args()
    if options.pairs:
        header = ["Photos", "Noisy", "Denoised", "Noise found / true", "90% interval", "Change if clean"]
        print_table(header, pairs(options.pairs))
    print_table(["Case", "Noisy", "Denoised"], simulated())
    if find_spec("bm3d"):
        print_table(["Method", "PSNR", "Processor seconds"], against_bm3d())
    if options.stacks:
        counts = (4, 5, 8, 12, 20)
        rows = (row for path in options.stacks for row in stacks(path, counts))
        print_table(["Scene", "Noise", *(f"{count} bands" for count in counts)], rows)
    if options.large:
        print_table(["Noise", "Noisy", "Denoised", "Processor seconds"], large())


if __name__ == "__main__":
    main()
