"""A small low-rank scene with known noise, for the tests of everything above the methods."""

from pathlib import Path

import numpy as np
from landscape import rms

import clearcube
from clearcube import methods
from clearcube.engine.contract import Method
from clearcube.methods.unchanged import Unchanged

SIGMA = 0.05


def planted(rows=40, cols=28, bands=24, seed=0):
    """The clean cube, of rank 3 and between 1 and 3, and that cube with Gaussian noise."""
    rng = np.random.default_rng(seed)
    down, across = np.ogrid[0 : 1 : rows * 1j, 0 : 1 : cols * 1j]
    maps = np.stack(
        [np.sin(5 * down + 2 * across), np.cos(7 * across * down), np.cos(3 * down - 6 * across)], 2
    )
    spectra = np.cos(np.outer([1, 4, 7], np.linspace(0, 1, bands)) + rng.uniform(0, 6, (3, 1)))
    clean = 2 + maps @ spectra / 3
    return clean, clean + rng.normal(0, SIGMA, clean.shape)


def assert_denoised(cube, clean, sigma=SIGMA):
    assert rms(np.asarray(cube) - clean) < 0.6 * sigma


def use_idle_method(monkeypatch):
    """Make every method give its input back, so that only the work around it is measured."""
    idle = Method(lambda sample, _: Unchanged.of(sample.values.shape[2]), halo=2)
    monkeypatch.setattr(methods, "by_name", lambda _: idle)


def save_envi(header, cube, *lines):
    """Write a band-interleaved int16 or float32 image, with further header lines."""
    rows, cols, bands = cube.shape
    code = {"int16": 2, "float32": 4}[cube.dtype.name]
    layout = f"ENVI\nlines = {rows}\nsamples = {cols}\nbands = {bands}\ndata type = {code}\ninterleave = bil"
    header.write_text("\n".join([layout, "byte order = 0", *lines, ""]), encoding="utf-8")
    cube.transpose(0, 2, 1).tofile(header.with_suffix(".img"))
    return header


def names(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def read(path):
    with clearcube.open(path) as image:
        return np.asarray(image)
