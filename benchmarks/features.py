"""Time every metric, noise case, method and rival, as a function and as a command, beside the MNF filter.

    python benchmarks/features.py
    python benchmarks/features.py --sizes 1000x1000x224 --only metrics simulate

The cubes are synthetic, of realistic rank and noise, and the MNF is Spectral Python's. A command's time
includes start-up, reading and writing. The slow rivals run on small cubes only, unless --all-rivals is given.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from measuring import best_seconds, cpu_seconds, print_table
from yardstick import mnf_filter, realistic

import clearcube
from clearcube import methods, metrics, simulate
from clearcube.compare import rivals
from clearcube.compare.baselines import BASELINES

COMMAND = Path(sys.executable).with_name("clearcube")
YARDSTICK = "Spectral Python's MNF"
MOST_VALUES = {"bm4d": 2e5, "ggmm-epll": 2e5, "kbr": 2e5, "tdl": 3e7}

Task = Callable[[], object]


@dataclass(frozen=True)
class Inputs:
    """A clean and a noisy cube, also saved in `folder` as clean.npy and noisy.npy."""

    clean: np.ndarray
    noisy: np.ndarray
    folder: Path
    all_rivals: bool

    def command(self, line: str) -> Task:
        return partial(
            subprocess.run, [COMMAND, *line.split()], cwd=self.folder, check=True, capture_output=True
        )


Features = Iterator[tuple[str, Task]]


def start_up(inputs: Inputs) -> Features:
    yield "`clearcube --help`", inputs.command("--help")
    program = [sys.executable, "-c", "from clearcube import denoise"]
    yield "`from clearcube import denoise`", partial(subprocess.run, program, check=True)


def metric_features(inputs: Inputs) -> Features:
    for name in (*metrics.DECIMALS, "scores"):
        yield f"`metrics.{name}`", partial(getattr(metrics, name), inputs.clean, inputs.noisy)
    yield "`clearcube metrics`", inputs.command("metrics clean.npy noisy.npy")


def simulate_features(inputs: Inputs) -> Features:
    for case in simulate.CASES:
        yield f"`add_noise`, {case}", partial(simulate.add_noise, inputs.clean, case)
    yield "`clearcube simulate`, mixture", inputs.command("simulate clean.npy -o out.npy --force")


def method_features(inputs: Inputs) -> Features:
    for name in methods.NAMES:
        yield f"`denoise`, {name}", partial(clearcube.denoise, inputs.noisy, method=name)
        yield (
            f"`clearcube denoise`, {name}",
            inputs.command(f"denoise noisy.npy -o out.npy --force --method {name}"),
        )


def rival_features(inputs: Inputs) -> Features:
    for name, baseline in BASELINES.items():
        yield f"baseline {name}", partial(baseline, inputs.noisy)
    for name in rivals.NAMES:
        small = inputs.noisy.size <= MOST_VALUES[name]
        if (small or inputs.all_rivals) and (name != "bm4d" or find_spec("bm4d")):
            yield f"rival {name}", partial(rivals.denoise, inputs.noisy, name)


def other_commands(inputs: Inputs) -> Features:
    yield "`clearcube info`", inputs.command("info noisy.npy")
    yield (
        "`clearcube denoise --report`",
        inputs.command("denoise noisy.npy -o out.npy --report out.html --force"),
    )
    line = "compare clean.npy --methods auto --cases mixture --csv out.csv --force"
    yield "`clearcube compare`, auto on one case", inputs.command(line)


GROUPS = {
    "start-up": start_up,
    "metrics": metric_features,
    "simulate": simulate_features,
    "methods": method_features,
    "rivals": rival_features,
    "commands": other_commands,
}


def make_inputs(size: str, folder: Path, all_rivals: bool) -> Inputs:
    clean, noisy = realistic(size)
    np.save(folder / "clean.npy", clean)
    np.save(folder / "noisy.npy", noisy)
    return Inputs(clean, noisy, folder, all_rivals)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--sizes", nargs="+", default=["64x64x31", "100x100x200", "600x600x200"], metavar="ROWSxCOLSxBANDS"
    )
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--all-rivals", action="store_true", help="run the slow rivals on larger cubes too")
    parser.add_argument("--cpu", action="store_true", help="count processor time, as on a busy machine")
    arguments = parser.parse_args()
    seconds = cpu_seconds if arguments.cpu else best_seconds
    table: dict[str, dict[str, str]] = {YARDSTICK: {}}
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as folder:
            inputs = make_inputs(size, Path(folder), arguments.all_rivals)
            mnf = seconds(partial(mnf_filter, inputs.noisy))
            table[YARDSTICK][size] = f"{mnf:.3g} s"
            for group in arguments.only:
                for name, task in GROUPS[group](inputs):
                    taken = seconds(task)
                    table.setdefault(name, {})[size] = f"{taken:.3g} s, {taken / mnf:.2f}×"
                    print(size, name, table[name][size], file=sys.stderr)
    print_table(
        ["Feature", *arguments.sizes],
        ([name, *(cells.get(size, "not run") for size in arguments.sizes)] for name, cells in table.items()),
    )


if __name__ == "__main__":
    main()
