"""Draw the real Indian Pines scene before and after denoising: python examples/indian_pines.py demo.png"""

import sys
import time

import numpy as np
from matplotlib.figure import Figure
from tensorly.datasets import load_indian_pines

import clearcube
from clearcube.results.figures import draw_band

# Noisy bands at the blue end and on the edge of a water absorption.
BANDS = (1, 103)
CREDIT = (
    "AVIRIS Indian Pines: Baumgardner, Biehl and Landgrebe (2015), "
    "Purdue University Research Repository, doi:10.4231/R7RX991C, CC BY 3.0"
)


def main(output: str = "demo.png") -> None:
    scene = load_indian_pines()
    cube, wavelengths = np.asarray(scene["tensor"]), scene["ticks"][1]
    started = time.perf_counter()
    result = clearcube.denoise(cube)
    print(f"Denoised {' x '.join(map(str, cube.shape))} values in {time.perf_counter() - started:.1f} s")
    for name, fact in result.facts().items():
        print(f"  {name}: {fact}")

    figure = Figure(figsize=(10, 7.6), layout="constrained")
    for axes, band in zip(figure.subplots(len(BANDS), 3), BANDS, strict=True):
        name = f"{wavelengths[band]:.0f} nm"
        draw_band(list(axes), cube[..., band], result.cube[..., band], result.noise[band], name)
    figure.supxlabel(CREDIT, fontsize=8, color="0.35")
    figure.savefig(output, dpi=100)
    print(f"Wrote {output}")


if __name__ == "__main__":
    main(*sys.argv[1:])
