"""`ggmm`: low rank, with each value's noise from a mixture of generalized Gaussians, by penalised EM.

A cube unfolds to pixels × bands. A picture has too few bands for that, and unfolds to rows × (cols · bands).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace
from clearcube.engine.contract import Finding, Method, Model, Request, Restored, Strip, Wanted
from clearcube.engine.converge import Run
from clearcube.engine.threads import add, even_slices, parallel_map
from clearcube.linalg.principal import SHORTEST_SIDE, analyse_cube, analyse_picture
from clearcube.methods import options
from clearcube.methods.ggmm.almf import almf
from clearcube.methods.ggmm.factorise import Factorisation, factorise
from clearcube.methods.ggmm.generalized import NoiseMixture
from clearcube.methods.ggmm.reweighted import reweighted
from clearcube.methods.unchanged import Unchanged

SOLVERS = {"irls": reweighted, "almf": almf}
COMPONENTS = 4
MAX_ITER = 50
# A value counts as replaced when its residual exceeds this many noise levels.
REPLACED_BEYOND = 5.0
TILE = 256


@dataclass(frozen=True)
class GeneralizedMixture:
    """With probability weights[k], a value's noise has shape shapes[k] and deviation sigmas[k, band]."""

    weights: np.ndarray
    shapes: np.ndarray
    sigmas: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Ggmm(Model):
    """A denoised row of the unfolding is centre + basis @ its coefficients."""

    centre: np.ndarray
    mixture: GeneralizedMixture
    factors: Factorisation

    def apply(self, strip: Strip, wanted: Wanted) -> Restored:
        left = namespace(strip.values).concat(self.factors.each_block(self.factors.project, *_unfold(strip)))
        return _fold(strip, left, self.factors)

    def survey(self, strip: Strip) -> Any:
        return reduce(add, self.factors.each_block(self.factors.equations, *_unfold(strip)))

    def adapted(self, statistics: Any) -> Model:
        factors = self.factors.refitted(statistics)
        return replace(self, factors=factors, basis=factors.basis, centre=factors.centre)

    def density(self, residual: np.ndarray, band: int) -> np.ndarray:
        in_band = NoiseMixture(self.mixture.weights, self.mixture.sigmas[:, band], self.mixture.shapes)
        return in_band.densities(np.abs(residual)).sum(axis=-1)

    def mixture_in(self, scale: np.ndarray) -> GeneralizedMixture:
        """The mixture in the scene's units, given the scale of each usable band."""
        return GeneralizedMixture(self.mixture.weights, self.mixture.shapes, self.mixture.sigmas * scale)


@dataclass(frozen=True, kw_only=True)
class Tiled(Ggmm):
    """The model of a large picture. Some of its rows do not span the others, so tiles are factorised anew."""

    solve: Callable[..., Run[tuple[Array, Factorisation]]]
    asked_rank: int | None

    def apply(self, strip: Strip, wanted: Wanted) -> Restored:
        xp = namespace(strip.values)
        values, replaced = xp.asarray(strip.values, copy=True), xp.zeros_like(strip.values, dtype=xp.bool)

        def restore(where: tuple[slice, ...]) -> None:
            tile = Strip(strip.values[where], None if strip.missing is None else strip.missing[where])
            if start := analyse_picture(*_unfold(tile), rank=self.asked_rank):
                restored = _fold(tile, *self.solve(*_unfold(tile), start).state)
                values[where], replaced[where] = restored.values, restored.replaced

        down, across = (even_slices(length, -(-length // TILE)) for length in values.shape[:2])
        parallel_map(restore, [(rows, cols, slice(None)) for rows in down for cols in across])
        return Restored(values, replaced)

    def survey(self, strip: Strip) -> int:
        return 0

    def adapted(self, statistics: int) -> Model:
        return self


def fit(sample: Strip, request: Request, *, learn_shapes: bool = True) -> Model:
    """Algorithm 2 of the paper. Without `learn_shapes`, every component stays Gaussian."""
    bands = sample.values.shape[2]
    picture = bands < SHORTEST_SIDE
    solver = request.options.get("solver", "almf")
    if not isinstance(solver, str) or solver not in SOLVERS:
        raise ValueError(f"solver must be 'irls' or 'almf', got {solver!r}")
    per_band = request.options.get("per_band", True)
    if not isinstance(per_band, bool | np.bool_):
        raise ValueError(f"per_band must be True or False, got {per_band!r}")
    solve = partial(
        factorise,
        solver=SOLVERS[solver],
        components=options.components(request, COMPONENTS),
        learn_shapes=learn_shapes,
        max_iter=request.max_iter or MAX_ITER,
    )
    if picture:
        start = analyse_picture(*_unfold(sample), rank=request.rank)
    else:
        start = analyse_cube(sample, per_band=bool(per_band), rank=request.rank)
    if start is None:
        return Unchanged.of(bands, options.NOT_SEPARABLE)

    run = solve(*_unfold(sample), start, progress=request.progress)
    _, factors = run.state
    found = factors.mixture.only(np.argsort(-factors.mixture.weights))
    sigmas = np.outer(found.sigmas * factors.inflation, factors.levels[:bands])
    kinds = ", ".join(map("{:.1%} of shape {:.1f}".format, found.weights, found.shapes))
    model = Ggmm(
        noise=np.sqrt(found.weights @ sigmas**2),
        rank=start.rank,
        iterations=run.iterations,
        converged=run.converged,
        findings=(Finding(f"generalized Gaussian noise: {kinds}"),),
        basis=factors.basis,
        centre=factors.centre,
        mixture=GeneralizedMixture(found.weights, found.shapes, sigmas),
        factors=factors,
    )
    if picture and sample.values.shape != request.scene_shape:
        return Tiled(**vars(replace(model, basis=None)), solve=solve, asked_rank=request.rank)
    return model


def _unfold(strip: Strip) -> tuple[Array, Array | None]:
    xp = namespace(strip.values)
    rows, _, bands = strip.values.shape
    shape = (rows, -1) if bands < SHORTEST_SIDE else (-1, bands)
    missing = None if strip.missing is None else xp.reshape(strip.missing, shape)
    return xp.reshape(strip.values, shape), missing


def _fold(strip: Strip, left: Array, factors: Factorisation) -> Restored:
    xp = namespace(left)
    shape = strip.values.shape
    values = left @ asarray_like(left, factors.basis.T)
    values += asarray_like(left, factors.centre)
    residual = xp.reshape(strip.values, values.shape) - values
    replaced = xp.abs(residual) > asarray_like(left, REPLACED_BEYOND * factors.levels)
    coefficients = left if shape[2] < SHORTEST_SIDE else xp.reshape(left, (*shape[:2], -1))
    return Restored(xp.reshape(values, shape), xp.reshape(replaced, shape), coefficients=coefficients)


METHOD = Method(
    fit,
    options=("components", "solver", "per_band"),
    surveys=True,
    common_scale=True,
    whole_rows_below=SHORTEST_SIDE,
)
