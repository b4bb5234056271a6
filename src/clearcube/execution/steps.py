"""The steps of a run, written once. Threads and Dask only schedule them.

sample     draw tiles, and scan the scene for better ones if they hold too little
fit        a plan for each detector, or move a saved model's plans to this scene
survey     every strip, unless the fit saw the whole scene, and adapt the plans
apply      the plans to each strip with its halo
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from clearcube import methods
from clearcube.engine.arrays import Array, Progress, gpu_memory, namespace, zeros
from clearcube.engine.blas import single_threaded_blas
from clearcube.engine.contract import MOST_HALO
from clearcube.engine.layout import Layout, lay_out
from clearcube.engine.settings import Settings
from clearcube.engine.threads import add, on_device_of
from clearcube.engine.units import float_dtype
from clearcube.execution.plan import Plan, Surveyed
from clearcube.execution.sample import Sampler, Tile, stacked
from clearcube.execution.scene import MASKS, InputStrip, OutputStrip, Scene

type Plans = tuple[Plan, ...]
type Outcome = Any
"""What a step gives, or a schedule's promise of it."""

# The time of each stage for one value, in units of `apply`; they only pace the progress bar.
FIT_COST, SURVEY_COST = 3.0, 0.7
# Bytes for each value: of an extra output, and of float64 where float32 is usual.
EXTRA_BYTES, WIDE_BYTES = 10, 8


@dataclass(frozen=True)
class RowPass:
    """One step for each of several runs of rows."""

    step: Callable[[InputStrip, slice, Any], Any]
    """Takes the rows that were read, their run, and what all the steps share."""
    runs: list[slice]
    reach: Callable[[slice, Any], slice | None] | None = None
    """From a run and what is shared, the rows to read, or None to skip it. By default the run itself."""
    margin: int = 0
    """The furthest that `reach` goes beyond a run."""
    shares: tuple[float, float] | None = None
    """How much of the whole work is done before and after."""

    def rows(self, run: slice, shared: Any) -> slice | None:
        return run if self.reach is None else self.reach(run, shared)

    def __call__(self, strip: InputStrip | None, run: slice, shared: Any) -> Any:
        if strip is None:
            return None
        with single_threaded_blas(), on_device_of(strip.stored):
            return self.step(strip, run, shared)


class Schedule(Protocol):
    """Decides where and when steps run, and reads the rows for them."""

    progress: Progress | None

    def call(self, step: Callable[..., Any], *arguments: Outcome) -> Outcome:
        """One step, once its arguments are there."""

    def each(self, row_pass: RowPass, shared: Outcome) -> Iterable[Outcome]:
        """The outcomes of a pass, in order."""

    def fold(self, combine: Callable[[Any, Any], Any], outcomes: Iterable[Outcome]) -> Outcome:
        """The outcomes combined from first to last, so that rounding is the same on every schedule."""


@dataclass(frozen=True)
class Steps:
    """The work on one scene. It holds none of the scene's values."""

    shape: tuple[int, int, int]
    detectors: tuple[slice, ...]
    settings: Settings
    layout: Layout = field(repr=False)
    saved: Plans | None = None
    """The plans of another scene, which take the place of a fit."""
    extras: tuple[str, ...] = ()
    """Which of "uncertainty" and "components" the strips are to have."""

    @classmethod
    def of(
        cls, scene: Scene, settings: Settings, *, saved: Plans | None = None, extras: tuple[str, ...] = ()
    ) -> Steps:
        """Refuse settings that do not suit the scene, and choose how to read it."""
        method = methods.by_name(settings.method)
        settings.check(method, scene.shape)
        wide = float_dtype(scene.empty) == namespace(scene.empty).float64
        extra_bytes = EXTRA_BYTES * len(extras) + WIDE_BYTES * wide
        layout = lay_out(
            scene.shape,
            method,
            settings.memory,
            options=settings.options,
            extra_bytes=extra_bytes,
            gpu_memory=gpu_memory(scene.empty, settings.device),
        )
        return cls(scene.shape, scene.segments, settings, layout, saved, extras)

    def fit(self, schedule: Schedule) -> Outcome:
        """The `Plans` of the scene."""
        plans = self.fit_sample(schedule)
        if self.layout.whole and not any(plan.model.frozen().needs_survey for plan in self.saved or ()):
            return plans
        surveys = schedule.each(RowPass(_survey, self.layout.strips, shares=self._shares), plans)
        return schedule.call(_adapted, plans, schedule.fold(_add_surveys, surveys))

    def fit_sample(self, schedule: Schedule) -> Outcome:
        """The `Plans` as far as the sample shows them."""
        sampler = Sampler(self.shape, self.layout, self.settings.nodata)
        tiles = [
            schedule.fold(sampler.merge, schedule.each(RowPass(sampler.draw, sampler.first_shelves), None))
        ]
        if not self.layout.whole:
            scan = RowPass(sampler.scan, sampler.shelves, sampler.to_scan)
            tiles.append(schedule.fold(sampler.merge, schedule.each(scan, tiles[0])))
        return schedule.call(partial(self._fit, schedule.progress), *tiles)

    def apply(
        self,
        schedule: Schedule,
        plans: Outcome,
        consume: Callable[[OutputStrip], Any],
        out: Array | None = None,
    ) -> Any:
        """`consume` of each denoised strip. If `out` is given, the strips' values are its rows."""
        margin = MOST_HALO if methods.by_name(self.settings.method).halo else 0
        row_pass = RowPass(
            partial(_apply, consume, out, self.extras),
            self.layout.strips,
            self._with_halo,
            margin,
            (self._shares[1], 1),
        )
        return schedule.each(row_pass, plans)

    @property
    def _shares(self) -> tuple[float, float]:
        """How much of the work is done after the fit, and after the survey."""
        fit = (
            (not self.saved)
            * FIT_COST
            * self.layout.tiles
            * math.prod(self.layout.tile)
            / math.prod(self.shape[:2])
        )
        survey = 0 if self.layout.whole else SURVEY_COST
        return fit / (fit + survey + 1), (fit + survey) / (fit + survey + 1)

    def _fit(self, progress: Progress | None, *tiles: list[Tile]) -> Plans:
        sample, share = stacked(*tiles), self._shares[0] / len(self.detectors)

        if self.saved:
            return tuple(plan.moved_to(sample, self.shape, self.settings) for plan in self.saved)

        def fitted(index: int, bands: slice) -> Plan:
            report = progress and (lambda done: progress(share * (index + done)))
            return Plan.fit(sample, self.layout.tile[0], self.shape, bands, self.settings, report)

        with single_threaded_blas(), on_device_of(sample.stored):
            return tuple(fitted(*detector) for detector in enumerate(self.detectors))

    def _with_halo(self, run: slice, plans: Plans) -> slice:
        halo = min(max(plan.halo for plan in plans), MOST_HALO)
        return slice(max(run.start - halo, 0), min(run.stop + halo, self.shape[0]))


def _survey(rows: InputStrip, _: slice, plans: Plans) -> list[Surveyed]:
    return [plan.survey(rows) for plan in plans]


def _add_surveys(first: list[Surveyed], second: list[Surveyed]) -> list[Surveyed]:
    return list(map(add, first, second, strict=True))


def _adapted(plans: Plans, surveys: list[Surveyed]) -> Plans:
    with single_threaded_blas():
        return tuple(map(Plan.adapted, plans, surveys, strict=True))


def _apply(
    consume: Callable[[OutputStrip], Any],
    out: Array | None,
    extras: tuple[str, ...],
    rows: InputStrip,
    kept: slice,
    plans: Plans,
) -> Any:
    rows = rows.on()
    stored = rows.stored[kept.start - rows.start : kept.stop - rows.start, ...]
    xp = namespace(stored)
    cube = (
        xp.empty(stored.shape, dtype=float_dtype(stored), device=stored.device)
        if out is None
        else out[kept, ...]
    )
    pieces = [plan.apply(rows, kept, cube[:, :, plan.bands], extras) for plan in plans]
    if len(pieces) == 1:
        return consume(pieces[0])
    joined = {name: _side_by_side(pieces, name) for name in (*MASKS, *extras)}
    return consume(OutputStrip(kept.start, stored, cube, **joined))


def _side_by_side(pieces: Sequence[OutputStrip], name: str) -> Array | None:
    """One of the detectors' arrays over all bands, with zeros for a detector that has none."""
    parts = [vars(piece)[name] for piece in pieces]
    given = next((part for part in parts if part is not None), None)
    if given is None:
        return None
    parts = [
        zeros(given, piece.cube.shape) if part is None else part
        for part, piece in zip(parts, pieces, strict=True)
    ]
    return namespace(given).concat(parts, axis=2)
