"""A lazy result for a Dask array."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import dask.array

from clearcube.engine.arrays import Array, namespace, native
from clearcube.engine.units import float_dtype
from clearcube.execution.cluster.graph import Delayed, Graph
from clearcube.execution.plan import Plan
from clearcube.execution.scene import InputStrip, OutputStrip, Scene
from clearcube.execution.steps import Steps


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


def denoise_lazily(scene: Scene, steps: Steps) -> tuple[LazyPlans, dict[str, Array]]:
    """The plans and the result's arrays for a scene of Dask arrays. Nothing is computed."""
    strips = steps.layout.strips
    heights = tuple(rows.stop - rows.start for rows in strips)
    chunks = [
        dask.array.asarray(array).rechunk((heights, -1, -1)).to_delayed(optimize_graph=False).ravel()
        for array in (scene.values, *scene.masks)
    ]

    def needs(rows: slice) -> list[list[Any]]:
        near = range(max(rows.start, 0) // heights[0], min(-(-rows.stop // heights[0]), len(strips)))
        return [[strips[index].start, *(array[index] for array in chunks)] for index in near]

    graph = Graph(_from_chunks, needs)
    plans = steps.fit(graph)
    pieces = list(steps.apply(graph, plans, _arrays))
    empty = native(dask.array.utils.meta_from_array(scene.values))

    def stacked(name: str, dtype: Any) -> Array:
        return dask.array.concatenate(
            [
                dask.array.from_delayed(piece[name], (height, *scene.shape[1:]), meta=empty.astype(dtype))
                for piece, height in zip(pieces, heights, strict=True)
            ]
        )

    dtypes = {"cube": float_dtype(empty), "replaced": bool, "saturated": bool}
    return LazyPlans(plans), {name: stacked(name, dtype) for name, dtype in dtypes.items()}


def _from_chunks(rows: slice, chunks: list[list[Any]]) -> InputStrip:
    """Each chunk is its first row, its values and its masks."""
    parts = [
        Scene(values, tuple(masks)).read(slice(max(rows.start - first, 0), rows.stop - first))
        for first, values, *masks in chunks
        if first < rows.stop and rows.start < first + len(values)
    ]
    return replace(InputStrip.stack(parts), start=rows.start)


def _arrays(piece: OutputStrip) -> dict[str, Array]:
    none = namespace(piece.cube).zeros_like(piece.cube, dtype=bool)
    flags = {"replaced": piece.replaced, "saturated": piece.saturated}
    return {"cube": piece.cube} | {name: none if mask is None else mask for name, mask in flags.items()}
