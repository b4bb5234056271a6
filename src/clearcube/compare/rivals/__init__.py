"""The methods that the two papers compare themselves with. They serve comparisons only."""

from importlib import import_module

import numpy as np

from clearcube.inputs.source import Source, fill_from_nearest

NAMES = ("bm4d", "tdl", "kbr", "ggmm-epll")


def denoise(cube: np.ndarray, name: str, *, raw_bands: bool = False) -> np.ndarray:
    """Run the rival called `name` on a cube in any units.

    The rivals expect whole cubes in about [0, 1], so gaps are filled for them and constant bands held back.
    With `raw_bands`, each band is scaled by its own range, as the papers do for real cubes.
    """
    rival = import_module(f"{__name__}.{name.replace('-', '_')}")
    source = Source(cube)
    estimate = source.read().copy()
    varying = source.ranges.low < source.ranges.high
    if varying.any():
        ranges = source.ranges
        low, high = (ranges.low[varying], ranges.high[varying]) if raw_bands else ranges.limits
        offset = low if raw_bands else 0
        scene = (estimate[..., varying] - offset) / (high - low)
        filled = np.stack([fill_from_nearest(band) for band in np.moveaxis(scene, 2, 0)], axis=2)
        cleaned = rival.denoise(np.ascontiguousarray(filled, np.float32)).astype(scene.dtype)
        estimate[..., varying] = np.where(np.isnan(scene), np.nan, offset + cleaned * (high - low))
    return estimate.reshape(cube.shape)
