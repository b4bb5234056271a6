"""The model of a cube with many bands, and how it denoises a strip."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, band_matmul, namespace, to_host_float64, union_masks
from clearcube.engine.contract import Finding, Request, Restored, Strip, Wanted
from clearcube.engine.threads import blocks, parallel_map
from clearcube.methods.auto.fit import fit_cube
from clearcube.methods.auto.images import coefficient_images, filtered
from clearcube.methods.auto.model import AutoModel, Wishes, common_findings
from clearcube.methods.auto.moments import Moments, measure_moments
from clearcube.methods.auto.noise.oblique import remove_oblique
from clearcube.methods.auto.noise.saturation import Peaks
from clearcube.methods.auto.noise.stripes import (
    Detectors,
    Fitted,
    JumpSums,
    LineSums,
    fit_detectors,
    has_lines,
    sum_jumps,
    sum_pieces,
    whole_lines,
)
from clearcube.methods.auto.refine import refitted, smoothed, with_faint_directions, with_own_signal
from clearcube.methods.auto.screen import Screened, screen
from clearcube.methods.auto.settle import Settled, destriped, observed, projected, reweighed, tamed
from clearcube.methods.auto.subspace import Subspace

PIXEL_ROUNDS = 6
STRIPE_ROUNDS = 2
AMPLE_PIXELS = 25_000
# Directions too faint for the rank, which the spatial prior may still find something in.
FAINT_DIRECTIONS = 4
# With this few bands, it costs nothing to give it every direction.
FEW_BANDS = 16
# Where one band's value carries this share of its own estimate, faults are judged again after a spatial pass.
HIGH_LEVERAGE = 0.1


class Survey(NamedTuple):
    """What the whole of a large scene adds to its sample."""

    moments: Moments
    columns: LineSums
    jumps: JumpSums
    peaks: Peaks


@dataclass(frozen=True, kw_only=True)
class CubeModel(AutoModel):
    """Low rank, a noise mixture for each band, stripes, and a spatial prior on the coefficients."""

    sample_suffices: bool
    """Whether the sample was large and free of column stripes, so that the survey needs only the ceilings."""
    columns: Detectors = field(default_factory=Detectors)
    """The stripes of a large scene's whole columns."""

    def apply(self, strip: Strip, wanted: Wanted) -> Restored:
        screened = screen(strip, self.sensor)
        state = self._settle(screened)
        if (straightened := _without_oblique_stripes(screened, state, self.subspace)) is not None:
            screened, state = straightened, self._settle(straightened)
        return self.restore(screened, state, refit=False)

    def survey(self, strip: Strip) -> Survey | Peaks:
        if self.sample_suffices:
            return Peaks.of(strip.values, strip.missing)
        screened = screen(strip, self.sensor)
        state = self._settle(screened)
        striped = screened.centred(self.subspace.mean)
        fitted = Fitted(striped, state.coefficients, state.weight, self.subspace)
        return Survey(
            measure_moments(observed(state, self.band_mixture.boost), screened.present),
            whole_lines(sum_pieces(fitted, axis=0), self.subspace.sigma),
            sum_jumps(fitted, axis=0),
            Peaks.of(strip.values, strip.missing),
        )

    def adapted(self, statistics: Survey | Peaks) -> "CubeModel":
        if isinstance(statistics, Peaks):
            return replace(self, sensor=self.sensor_with(statistics))
        old, moments = self.subspace, statistics.moments
        moved = replace(old, mean=old.mean + moments.pixels.mean)
        columns = fit_detectors(statistics.columns, statistics.jumps, old)
        return replace(
            self,
            subspace=smoothed(
                with_faint_directions(moved, moments, old.directions.shape[1]), moments.pixels.number
            ),
            columns=columns,
            sensor=self.sensor_with(statistics.peaks),
            findings=(*self.findings, *(Finding(str(kind)) for kind in columns.kinds(axis=0))),
        )

    def restore(self, screened: Screened, state: Settled, *, refit: bool) -> Restored:
        """Two spatial passes. `refit` improves the directions between them, for a whole scene only."""
        subspace, mixture = self.subspace, self.band_mixture
        images = coefficient_images(state, screened.valid, subspace, mixture.boost)
        pilot = filtered(*images, subspace)
        judge_again = mixture.has_outliers and subspace.leverage.mean() > HIGH_LEVERAGE
        if judge_again:
            state = replace(state, coefficients=pilot, basis=subspace.basis)
            state = reweighed(state, screened.valid, subspace, mixture, rounds=1, pilot=True)
        if refit:
            better = refitted(subspace, *_regression_sums(state, mixture.boost, pilot, screened.present))
            pilot, subspace = band_matmul(pilot, subspace.directions.T @ better.directions), better
        if refit or judge_again:
            images = coefficient_images(state, screened.valid, subspace, mixture.boost)
        return self.finish(screened, state, filtered(*images, subspace, pilot), subspace)

    def _settle(self, screened: Screened) -> Settled:
        subspace, mixture, weight = self.subspace, self.band_mixture, screened.even_weight()
        centred = self.columns.undone(screened.centred(subspace.mean), axis=0)
        first = projected(screened.weighted(tamed(centred), weight), subspace)
        state = Settled(centred, first, subspace.basis[:, : subspace.rank], weight)
        state = reweighed(state, screened.valid, subspace, mixture, rounds=PIXEL_ROUNDS)
        for done in range(STRIPE_ROUNDS):
            state = destriped(state, centred, subspace, search=done == 0)
            if not any(stripes.marked for stripes in state.stripes):
                break
            state = reweighed(state, screened.valid, subspace, mixture, rounds=2)
        return state


def learn_cube(screened: Screened, request: Request) -> tuple[CubeModel, Screened, Settled]:
    """The model of a sample, with that sample as it was last screened and settled."""
    run = fit_cube(screened, request)
    straightened = _without_oblique_stripes(run.state.screened, run.state.pixels, run.state.subspace)
    if straightened is not None:
        run = fit_cube(straightened, request)

    fit = run.state
    subspace, own = with_own_signal(fit.subspace, fit.moments)
    bands, mixture = subspace.mean.size, fit.mixture
    directions = bands if bands <= FEW_BANDS else min(subspace.rank + own + FAINT_DIRECTIONS, bands)
    subspace = with_faint_directions(subspace, fit.moments, max(directions, request.rank or 0))
    seen = {
        "oblique stripes": straightened is not None,
        "noise shared by neighbouring bands": subspace.correlation is not None,
        "noise that grows with the signal": mixture.slope is not None,
    }
    findings = [*sorted(map(str, fit.pixels.stripes)), *(phrase for phrase, found in seen.items() if found)]
    striped = any(stripes.marked and stripes.axis == 0 for stripes in fit.pixels.stripes)
    model = CubeModel(
        noise=subspace.sigma * np.sqrt(mixture.mean_weight / mixture.boost),
        rank=request.rank or subspace.rank,
        iterations=run.iterations,
        converged=run.converged,
        findings=tuple(map(Finding, [*common_findings(fit.screened, mixture), *findings])),
        subspace=subspace,
        band_mixture=mixture,
        sensor=fit.screened.sensor,
        units=request.units,
        sample_suffices=(fit.screened.pixels >= AMPLE_PIXELS and not striped)
        or not has_lines(request.scene_shape, axis=0),
        wishes=Wishes.of(request, subspace, fit.moments.pixels.covariance),
    )
    return model, fit.screened, fit.pixels


def _regression_sums(
    state: Settled, boost: np.ndarray, pilot: Array, present: Array | None
) -> tuple[np.ndarray, np.ndarray]:
    """Σ observed spectrum × pilot coefficients, and Σ pilot coefficients²."""
    xp = namespace(pilot)
    pilot = pilot if present is None else pilot * present

    def of_rows(rows: slice) -> np.ndarray:
        part = Settled(
            state.centred[rows, ...], state.coefficients[rows, ...], state.basis, state.weight[rows, ...]
        )
        seen = xp.reshape(observed(part, boost), (-1, boost.size))
        return to_host_float64(seen.T @ xp.reshape(pilot[rows, ...], (seen.shape[0], -1)))

    table = xp.reshape(pilot, (-1, pilot.shape[2]))
    return np.sum(parallel_map(of_rows, blocks(state.centred)), axis=0), np.diag(
        to_host_float64(table.T @ table)
    )


def _without_oblique_stripes(screened: Screened, state: Settled, subspace: Subspace) -> Screened | None:
    """`screened` with its oblique stripes taken out, or None if the fit's residual shows none."""

    def residual(tile: tuple[slice, slice]) -> Array:
        z = state.centred[*tile, :] - band_matmul(state.coefficients[*tile, :], state.basis.T)
        z *= asarray_like(z, 1 / subspace.sigma)
        return z if screened.valid is None else z * screened.valid[*tile, :]

    found = remove_oblique(screened.values, screened.valid, residual)
    if found is None:
        return None
    return replace(screened, values=found[0], faults=union_masks(screened.faults, found[1]))
