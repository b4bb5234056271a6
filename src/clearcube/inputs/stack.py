"""Several scenes of one sensor as a single tall one, for a fit that all of them have a say in."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from clearcube.engine.arrays import to_host
from clearcube.execution.scene import Scene
from clearcube.inputs.source import floats
from clearcube.inputs.wavelengths import require_same_bands


class Stack:
    """Rows in floating point, with NaN where a value is missing or a scene is narrower than the widest."""

    def __init__(self, scenes: Sequence[Scene]) -> None:
        self.scenes = scenes
        self.starts = np.cumsum([0, *(scene.shape[0] for scene in scenes)]).tolist()
        self.shape = (self.starts[-1], max(scene.shape[1] for scene in scenes), scenes[0].shape[2])
        self.dtype = np.result_type(np.float32, *(to_host(scene.empty) for scene in scenes))

    def __getitem__(self, index: tuple[slice, Any]) -> np.ndarray:
        top, bottom, _ = index[0].indices(self.shape[0])
        values = np.full((bottom - top, *self.shape[1:]), np.nan, self.dtype)
        for start, scene in zip(self.starts, self.scenes, strict=False):
            first, last = max(top, start), min(bottom, start + scene.shape[0])
            if first < last:
                own = floats(scene, slice(first - start, last - start))
                values[first - top : last - top, : scene.shape[1]] = own
        return values


def stack(scenes: Sequence[Scene], nodata: float | None, names: Sequence[str] = ()) -> Scene:
    """One scene of them all. `nodata` takes the place of what each declares; `names` are for messages."""
    if len(scenes) == 1:
        return scenes[0]
    first = next((scene for scene in scenes if scene.wavelengths is not None), scenes[0])
    for index, scene in enumerate(scenes):
        name = names[index] if names else f"input {index}"
        require_same_bands(first, scene.shape[2], scene.wavelengths, name)
    if nodata is not None:
        scenes = [replace(scene, nodata=nodata) for scene in scenes]
    bad = set.intersection(*(set(scene.bad_bands) for scene in scenes))
    return replace(first, values=Stack(scenes), masks=(), nodata=None, bad_bands=tuple(sorted(bad)))
