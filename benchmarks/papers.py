"""Quality and speed of `mgmm`, `ggmm` and `mog`.

    python benchmarks/papers.py [FOLDER] [--photo FILE] [--solvers] [--sizes ROWSxCOLSxBANDS ...]

FOLDER holds SCENE/CASE/clean.npy and noisy.npy, with a peak of 1. Without it or a photo, synthetic scenes
of realistic rank are timed beside Spectral Python's MNF. Each table is printed as Markdown.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from measuring import print_table, timed
from yardstick import mnf_seconds, realistic

import clearcube
from clearcube.metrics import mpsnr
from clearcube.simulate import add_noise

Runs = dict[str, dict[str, Any]]

METHODS: Runs = {name: {"method": name} for name in ("mgmm", "ggmm", "mog")}
SOLVERS: Runs = {
    "almf": {"method": "ggmm", "solver": "almf"},
    "irls": {"method": "ggmm", "solver": "irls"},
    "per_band=False": {"method": "ggmm", "per_band": False},
}


def quality(pairs: Iterable[tuple[str, np.ndarray, np.ndarray]], runs: Runs) -> None:
    def row(name: str, clean: np.ndarray, noisy: np.ndarray) -> Iterator[str]:
        yield from (name, f"{mpsnr(clean, noisy, peak=1):.2f}")
        for options in runs.values():
            result, seconds = timed(clearcube.denoise, noisy, **options)
            yield f"{mpsnr(clean, result.cube, peak=1):.2f} dB, rank {result.rank}, {seconds:.1f} s"

    print_table(["Input", "Noisy", *runs], (row(*pair) for pair in pairs))


def speed(size: str) -> Iterator[list[str]]:
    clean, noisy = realistic(size)
    for name, cube in (("sensor", noisy), ("mixture", add_noise(clean, "mixture"))):
        mnf = mnf_seconds(cube)
        for method in METHODS:
            result, seconds = timed(clearcube.denoise, cube, method=method)
            gain = mpsnr(clean, result.cube, peak=1) - mpsnr(clean, cube, peak=1)
            fit = [str(result.rank), str(result.model.iterations), f"{gain:.1f}"]
            yield [size, name, method, *fit, f"{seconds:.2f}", f"{mnf:.2f}", f"{seconds / mnf:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, help="score these pairs; without it, measure speed")
    parser.add_argument("--scene", default="urban", help="a scene's name or a glob (default: urban)")
    parser.add_argument("--photo", type=Path, help="score an 8-bit picture on the ggmm paper's four cases")
    parser.add_argument("--solvers", action="store_true", help="compare ggmm's options, not the methods")
    parser.add_argument(
        "--sizes", nargs="+", default=["100x100x200", "600x600x200"], help="of the timed cubes"
    )
    arguments = parser.parse_args()

    if arguments.folder:
        cases = [path.parent for path in sorted(arguments.folder.glob(f"{arguments.scene}/*/noisy.npy"))]
        if not cases:
            parser.error(f"found no {arguments.scene}/CASE/noisy.npy in {arguments.folder}")
        pairs = (
            (f"{c.parent.name}/{c.name}", np.load(c / "clean.npy"), np.load(c / "noisy.npy")) for c in cases
        )
        quality(pairs, SOLVERS if arguments.solvers else METHODS)
    if arguments.photo:
        with clearcube.open(arguments.photo) as image:
            clean = np.asarray(image) / 255
        runs = {**{name: SOLVERS[name] for name in ("almf", "irls")}, "mog": METHODS["mog"]}
        quality(((f"photo{case}", clean, add_noise(clean, f"photo{case}")) for case in range(1, 5)), runs)
    if not (arguments.folder or arguments.photo):
        # Once untimed, so that no row pays for the imports.
        clearcube.denoise(realistic("16x16x16")[1], method="ggmm")
        header = ["Cube", "Noise", "Method", "Rank", "Iterations", "dB gained", "Seconds", "MNF, s", "Ratio"]
        print_table(header, (row for size in arguments.sizes for row in speed(size)))


if __name__ == "__main__":
    main()
