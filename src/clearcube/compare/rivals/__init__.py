"""The methods that the two papers compare themselves with. They serve comparisons only."""

from collections.abc import Callable
from importlib import import_module

import numpy as np

from clearcube.inputs.source import Source, fill_from_nearest

NAMES = ("bm4d", "tdl", "kbr", "ggmm-epll")


def denoise(cube: np.ndarray, name: str, *, raw_bands: bool = False) -> np.ndarray:
    """Run the rival called `name` on a cube in any units, which is scaled to about [0, 1] for it.

    With `raw_bands`, each band is scaled by its own range, as the papers do for real cubes.
    """
    rival = import_module(f"{__name__}.{name.replace('-', '_')}")

    def scaled(scene: np.ndarray) -> np.ndarray:
        ranges = Source(scene).ranges
        low, high = (ranges.low, ranges.high) if raw_bands else ranges.limits
        offset = low if raw_bands else 0
        return offset + (high - low) * rival.denoise(
            np.ascontiguousarray((scene - offset) / (high - low), np.float32)
        )

    return on_filled_bands(scaled, cube)


def on_filled_bands(denoiser: Callable[[np.ndarray], np.ndarray], cube: np.ndarray) -> np.ndarray:
    """Run a denoiser that expects a whole cube. Missing values and constant bands come back as they were."""
    source = Source(cube)
    estimate = source.stored(slice(None)).astype(source.dtype)
    varying = source.ranges.low < source.ranges.high
    if varying.any():
        bands = slice(None) if varying.all() else varying
        scene = source.read().compress(varying, axis=2)
        gaps = np.isnan(scene)
        for band in np.flatnonzero(gaps.any(axis=(0, 1))):
            scene[..., band] = fill_from_nearest(scene[..., band])
        estimate[..., bands] = np.where(gaps, estimate[..., bands], denoiser(scene))
    return estimate.reshape(cube.shape)
