"""A lazy result for a Dask array."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import dask.array

from clearcube.engine.arrays import Array, namespace
from clearcube.engine.settings import Settings
from clearcube.engine.units import float_dtype
from clearcube.execution.cluster.graph import Delayed, Graph, Window
from clearcube.execution.plan import OutputStrip, Plan
from clearcube.execution.scene import Scene


class LazyPlans(Sequence[Plan]):
    """The plans of a lazy result, fitted when they are first looked at."""

    def __init__(self, task: Delayed) -> None:
        self.task = task

    @cached_property
    def computed(self) -> tuple[Plan, ...]:
        return self.task.compute()

    def __getitem__(self, index: Any) -> Any:
        return self.computed[index]

    def __len__(self) -> int:
        return len(self.computed)


def denoise_lazily(scene: Scene, settings: Settings) -> tuple[LazyPlans, dict[str, Array]]:
    """The plans and the result's arrays for a scene of Dask arrays. Nothing is computed."""

    def windows(runs: list[slice]) -> list[Window]:
        stacks = [
            dask.array.concatenate([dask.array.asarray(array)[rows].rechunk(-1) for rows in runs])
            for array in (scene.values, *scene.masks)
        ]
        blocks = [stack.to_delayed(optimize_graph=False).ravel() for stack in stacks]
        return [(_in_memory, *arrays) for arrays in zip(*blocks, strict=True)]

    graph = Graph(scene, settings, windows)
    strips = graph.strips(_arrays)
    empty = _in_memory(dask.array.utils.meta_from_array(scene.values)).stored(slice(None), slice(None))

    def stacked(name: str, dtype: Any) -> Array:
        shapes = [(cut.kept.stop - cut.kept.start, *scene.shape[1:]) for cut in graph.cuts]
        return dask.array.concatenate(
            [
                dask.array.from_delayed(strip[name], shape, meta=empty.astype(dtype))
                for strip, shape in zip(strips, shapes, strict=True)
            ]
        )

    dtypes = {"cube": float_dtype(empty), "replaced": bool, "saturated": bool}
    return LazyPlans(graph.plans()), {name: stacked(name, dtype) for name, dtype in dtypes.items()}


def _in_memory(values: Array, *masks: Array) -> Scene:
    return Scene(values, masks)


def _arrays(piece: OutputStrip) -> dict[str, Array]:
    none = namespace(piece.cube).zeros_like(piece.cube, dtype=bool)
    flags = {"replaced": piece.replaced, "saturated": piece.saturated}
    return {"cube": piece.cube} | {name: none if mask is None else mask for name, mask in flags.items()}
