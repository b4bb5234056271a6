"""The files of one run, and the job that works on them: on this machine or on a cluster."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from clearcube import formats
from clearcube.engine.arrays import Progress
from clearcube.execution.local import LocalJob
from clearcube.execution.scene import InputStrip, Scene
from clearcube.execution.steps import Steps
from clearcube.inputs.describe import describe
from clearcube.inputs.stack import stack


@dataclass(frozen=True)
class SceneFiles:
    """How to open a scene, on any machine that sees its files."""

    paths: tuple[Path, ...]
    variable: str | None
    band_axis: int | None
    mask: Any
    nodata: float | None

    @contextmanager
    def opened(self) -> Iterator[tuple[formats.Image, Scene]]:
        """The first image, and the scene of all of them."""
        with ExitStack() as held:
            images = [
                held.enter_context(formats.open(path, variable=self.variable, band_axis=self.band_axis))
                for path in self.paths
            ]
            scenes = [describe(image, self.mask)[0] for image in images]
            yield images[0], stack(scenes, self.nodata, list(map(str, self.paths)))

    def job(
        self, scene: Scene, steps: Steps, scheduler: str | None, progress: Progress | None
    ) -> AbstractContextManager[Any]:
        """A job with `fit` and `run`, on the cluster of `scheduler` if one is given."""
        if scheduler is None:
            return nullcontext(LocalJob(scene, steps, progress))
        if find_spec("distributed") is None:
            raise ValueError('a cluster needs Dask: in the clearcube folder, run pip install ".[dask]"')
        from clearcube.execution.cluster.job import job_at

        mask = Path(self.mask).absolute() if isinstance(self.mask, str | os.PathLike) else self.mask
        anywhere = replace(self, paths=tuple(path.absolute() for path in self.paths), mask=mask)
        return job_at(scheduler, steps, anywhere._read, progress)

    def _read(self, rows: slice, _: None) -> InputStrip:
        """On a worker. Each task opens the files for itself, so the scheduler never has to."""
        with self.opened() as (_image, scene):
            return scene.read(rows)
