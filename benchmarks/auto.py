"""Quality and speed of the default method.

    python benchmarks/auto.py [--pairs FOLDER [--peers CSV ...] [--harm SCENE ...]] [--time CUBE ...]

FOLDER holds SCENE/CASE/clean.npy and noisy.npy, with a peak of 1. CSV has the columns scene, case and mpsnr
of other tools on those very arrays; the lead is over the best of them. A CUBE is a .npy file, or a size such
as 600x600x200 for a synthetic scene of realistic rank. Each is timed beside Spectral Python's MNF, as it is
and with faults. Each table is printed as Markdown.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from measuring import best_seconds, print_table
from yardstick import mnf_seconds, realistic, with_faults

import clearcube
from clearcube.metrics import mpsnr

GROUPS = {
    "Delivered": (
        "quiet",
        "nearest",
        "bilinear",
        "mapped_stripes",
        "detectors",
        "two_levels",
        "few_photons",
        "flat_field",
    ),
    "Gaussian": ("iid", "noniid"),
    "Mixed": ("stripes", "deadlines", "impulse", "mixture", "heavy", "random_impulse"),
    "Sensor": ("photon", "correlated"),
}
CASES = [case for cases in GROUPS.values() for case in cases]
SIGMA = 0.05
TARGET_SHAPES = ((1, 3), (2, 5), (3, 5), (4, 10), (1, 20))


def load(folder: Path, scene: str, case: str) -> tuple[np.ndarray, np.ndarray]:
    return np.load(folder / scene / case / "clean.npy"), np.load(folder / scene / case / "noisy.npy")


def quality(folder: Path, peers: list[Path]) -> None:
    best: dict[tuple[str, str], float] = {}
    for row in (row for table in peers for row in csv.DictReader(table.read_text().splitlines())):
        key = row["scene"], row["case"]
        best[key] = max(best.get(key, -np.inf), float(row["mpsnr"]))
    scenes = sorted(path.name for path in folder.iterdir() if path.is_dir())
    leads: dict[str, list[float]] = {case: [] for case in CASES}

    def cell(scene: str, case: str) -> str:
        if not (folder / scene / case).is_dir():
            return ""
        clean, noisy = load(folder, scene, case)
        score = mpsnr(clean, clearcube.denoise(noisy).cube, peak=1)
        if (scene, case) not in best:
            return f"{score:.2f}"
        leads[case].append(score - best[scene, case])
        return f"{score:.2f} ({leads[case][-1]:+.2f})"

    print_table(
        ["Case", *scenes], ([f"`{case}`", *(cell(scene, case) for scene in scenes)] for case in CASES)
    )
    by_group = {name: [lead for case in cases for lead in leads[case]] for name, cases in GROUPS.items()}
    rows = (
        [name, str(len(found)), f"{np.mean(found):+.2f}", f"{min(found):+.2f}"]
        for name, found in by_group.items()
        if found
    )
    print_table(["Noise", "Inputs", "Mean lead, dB", "Least lead, dB"], rows)


def speed(name: str) -> list[str]:
    cube = np.load(name) if name.endswith(".npy") else realistic(name)[1]
    # MNF cannot take a constant band.
    cube = np.ascontiguousarray(cube[..., np.ptp(cube, axis=(0, 1)) > 0], np.float32)
    cells = [Path(name).stem, "×".join(map(str, cube.shape)), str(clearcube.denoise(cube).rank)]
    mnf = mnf_seconds(cube)
    times = (best_seconds(clearcube.denoise, each) for each in (cube, with_faults(cube)))
    return [*cells, f"{mnf:.3f}", *(f"{seconds:.2f} ({seconds / mnf:.1f}×)" for seconds in times)]


def targets(clean: np.ndarray, side: int, width: int, strength: float) -> float:
    """The share that is kept of twelve square absorptions, each of `strength` sigmas in all."""
    rng = np.random.default_rng(0)
    rows, cols, bands = clean.shape
    planted = np.zeros_like(clean)
    for row in np.linspace(0, rows - side, 12, dtype=int):
        col, band = rng.integers(cols - side), rng.integers(bands - width)
        planted[row : row + side, col : col + side, band : band + width] = (
            -strength * SIGMA / side / width**0.5
        )
    estimate = clearcube.denoise(clean + planted + rng.normal(0, SIGMA, clean.shape)).cube
    return float(((estimate - clean) * planted).sum() / (planted**2).sum())


def stripes(clean: np.ndarray) -> dict[str, float]:
    """The decibels that each fault costs, against the same cube with its Gaussian noise alone."""
    rng = np.random.default_rng(0)
    rows, cols, bands = clean.shape
    noisy = clean + rng.normal(0, SIGMA, clean.shape)
    some, size = rng.random((cols, bands)) < 0.15, rng.uniform(-5 * SIGMA, 5 * SIGMA, (cols, bands))
    along = np.arange(rows)[:, None, None] - rng.integers(rows, size=(cols, bands))
    damaged = {
        "Offsets on 15% of columns": noisy + some * size,
        "Offsets on 15% of rows": noisy
        + (rng.random((rows, 1, bands)) < 0.15) * rng.normal(0, 3 * SIGMA, (rows, 1, bands)),
        "Every band of a few detectors": noisy + (rng.random((cols, 1)) < 0.08) * size,
        "Every detector, at half the noise": noisy + rng.normal(0, SIGMA / 2, (cols, bands)),
        "Gains on 15% of columns": noisy * (1 + some * size),
        "Partial offsets": noisy + some * size * (np.abs(along) < rows / 5),
        "Offsets that drift along the column": noisy + some * size * np.sin(6 * along / rows),
        "Stuck columns": np.where(rng.random((cols, bands)) < 0.04, rng.random((cols, bands)), noisy),
        "Columns that stick part of the way": np.where(
            some & (size > 0) & (along > 0), rng.random((cols, bands)), noisy
        ),
        "Student tails, 3 degrees of freedom": clean + SIGMA * rng.standard_t(3, clean.shape),
    }
    plain = mpsnr(clean, clearcube.denoise(noisy).cube, peak=1)
    return {
        name: plain - mpsnr(clean, clearcube.denoise(cube).cube, peak=1) for name, cube in damaged.items()
    }


def harm(cleans: dict[str, np.ndarray]) -> None:
    costs = [stripes(clean) for clean in cleans.values()]
    print_table(["Fault", *cleans], ([name, *(f"{cost[name]:.2f}" for cost in costs)] for name in costs[0]))

    def kept(side: int, width: int, strength: float) -> str:
        return f"{np.mean([targets(clean, side, width, strength) for clean in cleans.values()]):.0%}"

    strengths = (7, 10, 15)
    rows = (
        [f"{side}×{side}×{width}", *(kept(side, width, each) for each in strengths)]
        for side, width in TARGET_SHAPES
    )
    print_table(["Pixels × bands", *(f"{strength}σ in all" for strength in strengths)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pairs", type=Path, metavar="FOLDER")
    parser.add_argument("--peers", type=Path, nargs="+", default=[], metavar="CSV")
    parser.add_argument("--harm", nargs="+", metavar="SCENE", help="plant faults and targets in these scenes")
    parser.add_argument("--time", nargs="+", metavar="CUBE")
    arguments = parser.parse_args()
    if arguments.pairs:
        quality(arguments.pairs, arguments.peers)
        if arguments.harm:
            harm({scene: load(arguments.pairs, scene, "iid")[0] for scene in arguments.harm})
    if arguments.time:
        header = ["Scene", "Size", "Rank", "MNF, s", "`auto`, s", "With faults, s"]
        print_table(header, map(speed, arguments.time))


if __name__ == "__main__":
    main()
