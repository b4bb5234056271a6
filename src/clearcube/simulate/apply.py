"""Apply a noise model to a cube, strip by strip."""

from collections.abc import Iterator
from functools import cache, partial
from numbers import Integral

import numpy as np

from clearcube.engine.arrays import Array
from clearcube.engine.threads import blocks, parallel_map
from clearcube.inputs.source import Source
from clearcube.simulate.cases import by_name
from clearcube.simulate.noise import CleanBlock, CubeTraits, Noise


def add_noise(cube: Array, noise: Noise | str, *, seed: int = 0, mask: Array | None = None) -> Array:
    """A copy of `cube` with the noise of a model, or of a named case.

    The copy is floating point, in the cube's form and units, and unclipped. Missing values, and constant
    bands of a fill value outside the scene's scale, stay as they are. The same seed gives the same noise.
    """
    source = Source(cube, mask)
    noisy = np.empty(source.shape, source.dtype)
    for rows, strip in noisy_strips(source, noise, seed):
        noisy[rows] = strip
        if np.isnan(strip).any():
            np.copyto(noisy[rows], source.stored(rows), where=np.isnan(strip))
    return source.frame.measurement(noisy)


def noisy_strips(source: Source, noise: Noise | str, seed: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield each strip's rows and its noisy values, with NaN wherever the stored value is to stay."""
    if not isinstance(seed, Integral) or seed < 0:
        raise ValueError(f"seed must be a whole number of 0 or more, got {seed!r}")
    model = noise if isinstance(noise, Noise) else by_name(noise)
    low, high = source.ranges.limits
    span = high - low
    fill = (source.ranges.low < low) | (source.ranges.high > high)
    scene = CubeTraits(*source.shape, low / span, cache(partial(_band_means, source, span, fill)))
    damage = model.draw(scene, np.random.default_rng([seed, 0]))

    def make(strip: np.ndarray, out: np.ndarray, start: int, block: slice) -> None:
        clean = _in_spans(strip[block], span, fill)
        noisy = clean.copy()
        row = start + block.start
        damage(noisy, CleanBlock(clean, row, np.random.default_rng([seed, 1 + row])))
        # Values that the model left alone keep their last bit, and missing ones stay missing.
        np.multiply(noisy, span, out=out[block])
        np.copyto(out[block], strip[block], where=noisy == clean)
        np.copyto(out[block], np.nan, where=np.isnan(clean))

    for rows in source.strips():
        strip = source.read(rows)
        out = np.empty(strip.shape, strip.dtype)
        parallel_map(partial(make, strip, out, rows.start), blocks(strip))
        yield rows, out


def _in_spans(block: np.ndarray, span: float, fill: np.ndarray) -> np.ndarray:
    return np.divide(block, np.where(fill, np.nan, span).astype(block.dtype), order="C")


def _band_means(source: Source, span: float, fill: np.ndarray) -> np.ndarray:
    """(2, bands): the mean absolute value and the mean square, in spans."""

    def sums(block: np.ndarray) -> np.ndarray:
        size = np.abs(_in_spans(block, span, fill)).reshape(-1, len(fill))
        present = size >= 0
        size = np.fmax(size, 0)
        return np.stack([present.sum(axis=0), size.sum(axis=0), np.einsum("pb,pb->b", size, size)])

    totals = np.zeros((3, len(fill)))
    for rows in source.strips():
        strip = source.read(rows)
        totals += sum(parallel_map(sums, [strip[block] for block in blocks(strip)]))
    return totals[1:] / np.maximum(totals[0], 1)
