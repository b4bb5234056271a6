"""A lazy result for a Dask array."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import dask.array

from clearcube.engine.arrays import Array, namespace, zeros
from clearcube.engine.units import float_dtype
from clearcube.execution.cluster.graph import Delayed, Graph
from clearcube.execution.plan import Plan
from clearcube.execution.scene import MASKS, InputStrip, OutputStrip, Scene, native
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


class LazyJob:
    """One scene of Dask arrays. Nothing is computed."""

    def __init__(self, scene: Scene, steps: Steps) -> None:
        self.scene, self.steps = scene, steps
        self.heights = tuple(rows.stop - rows.start for rows in steps.layout.strips)
        self.chunks = [
            dask.array.asarray(array).rechunk((self.heights, -1, -1)).to_delayed(optimize_graph=False).ravel()
            for array in (scene.values, *scene.masks)
        ]

    def fit(self) -> LazyPlans:
        return LazyPlans(self.steps.fit(Graph(_from_chunks, self._needs)))

    def collect(self, plans: Any, names: Sequence[str]) -> dict[str, Array]:
        """The named arrays of `OutputStrip` for the whole scene; no `coefficients` are kept."""
        names = [name for name in names if name != "coefficients"]
        pieces = self.steps.apply(Graph(_from_chunks, self._needs), plans.task, partial(_arrays, names))
        empty = native(dask.array.utils.meta_from_array(self.scene.values))
        _, cols, bands = self.scene.shape

        def stacked(name: str) -> Array:
            # How many components there are, only the fit can say.
            depth = sum(plan.model.rank for plan in plans) if name == "components" else bands
            meta = empty.astype(bool if name in MASKS else float_dtype(empty))
            parts = zip(pieces, self.heights, strict=True)
            return dask.array.concatenate(
                [
                    dask.array.from_delayed(piece[name], (rows, cols, depth), meta=meta)
                    for piece, rows in parts
                ]
            )

        return {name: stacked(name) for name in names}

    def _needs(self, rows: slice) -> list[list[Any]]:
        """The chunks that hold some rows, each as its first row, its values and its masks."""
        height = self.heights[0]
        near = range(max(rows.start, 0) // height, min(-(-rows.stop // height), len(self.heights)))
        return [[index * height, *(array[index] for array in self.chunks)] for index in near]


def _from_chunks(rows: slice, chunks: list[list[Any]]) -> InputStrip:
    parts = [
        Scene(values, tuple(masks)).read(slice(max(rows.start - first, 0), rows.stop - first))
        for first, values, *masks in chunks
        if first < rows.stop and rows.start < first + len(values)
    ]
    return replace(InputStrip.stack(parts), start=rows.start)


def _arrays(names: Sequence[str], piece: OutputStrip) -> dict[str, Array]:
    arrays, cube = vars(piece), piece.cube
    none = zeros(cube, cube.shape, namespace(cube).bool)
    return {name: none if arrays[name] is None else arrays[name] for name in names}
