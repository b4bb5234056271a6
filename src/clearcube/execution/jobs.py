"""The job for a scene in the caller's hands."""

from typing import Any

from array_api_compat import is_dask_array

from clearcube.engine.arrays import Progress
from clearcube.execution.local import LocalJob
from clearcube.execution.scene import Scene
from clearcube.execution.steps import Steps


def job_for(scene: Scene, steps: Steps, progress: Progress | None = None) -> Any:
    """A job with `fit` and `collect`: lazy for a Dask array, else on this machine's threads."""
    if not is_dask_array(scene.values):
        return LocalJob(scene, steps, progress)
    from clearcube.execution.cluster.lazy import LazyJob

    return LazyJob(scene, steps)
