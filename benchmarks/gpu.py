"""The GPU against the same machine's processor.

    python benchmarks/gpu.py [SIZE]

SIZE is that of a synthetic scene of realistic rank, by default 1000x1000x200. The table is Markdown.
"""

import argparse

import cupy
import numpy as np
from measuring import best_seconds, print_table
from yardstick import mnf_seconds, realistic, with_faults

import clearcube


def finished(cube: cupy.ndarray, **options: object) -> None:
    clearcube.denoise(cube, **options)
    cube.device.synchronize()


def row(name: str, cube: np.ndarray) -> list[str]:
    there, expected = cupy.asarray(cube), clearcube.denoise(cube)
    found = clearcube.denoise(there).cube.get()
    apart = np.sqrt(np.mean(((found - expected.cube)[::7] / expected.noise) ** 2))
    seconds = (
        best_seconds(clearcube.denoise, cube),
        best_seconds(clearcube.denoise, cube, device="cuda"),
        best_seconds(finished, there),
        best_seconds(finished, there, model=clearcube.fit(there)),
    )
    return [name, *(f"{each:.2f}" for each in seconds), f"{apart:.1g}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("size", nargs="?", default="1000x1000x200")
    cube = realistic(parser.parse_args().size)[1].astype(np.float32)
    runs = (("`auto`", cube), ("`auto`, with faults", with_faults(cube)))
    header = ["Run", "CPU, s", '`device="cuda"`, s', "CuPy array, s", "With a model, s", "Difference, σ"]
    print_table(header, (row(*run) for run in runs))
    print(f"\nMNF takes {mnf_seconds(cube):.1f} s.")


if __name__ == "__main__":
    main()
