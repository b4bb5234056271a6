"""`ggmm`: low rank, with each value's noise from a mixture of generalized Gaussians, by penalised EM.

A cube unfolds to pixels × bands. A picture has too few bands for that, and unfolds to rows × (cols · bands).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace
from clearcube.engine.contract import Finding, Method, Model, Request, Restored, Strip, Wanted
from clearcube.engine.threads import even_slices, parallel_map
from clearcube.linalg.principal import SHORTEST_SIDE, analyse_cube, analyse_picture, component_images
from clearcube.methods import options
from clearcube.methods.ggmm.factorise import SHAPES, SOLVERS, Algorithm, factorise
from clearcube.methods.ggmm.generalized import NoiseMixture
from clearcube.methods.ggmm.projection import Equations, Factorisation
from clearcube.methods.ggmm.reweighted import Matrix
from clearcube.methods.unchanged import Unchanged

COMPONENTS = 4
MAX_ITER = 50
# A value counts as replaced when its residual exceeds this many noise levels.
REPLACED_BEYOND = 5.0
TILE = 256
# With this many sampled pixels for each band, V's error is under 1% of U's, and a survey would gain nothing.
AMPLE_PIXELS = 100
# Copies of the equations for V that a survey holds at once.
SURVEY_STACKS = 8


@dataclass(frozen=True)
class GeneralizedMixture:
    """A share band_weights[k, band] of a band's noise has shape shapes[k] and deviation sigmas[k, band]."""

    band_weights: np.ndarray
    shapes: np.ndarray
    sigmas: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        """Each component's share of all the values."""
        return self.band_weights.mean(axis=1)


@dataclass(frozen=True, kw_only=True)
class MixtureModel(Model):
    """What the models of cubes and pictures share: the noise in standard units."""

    mixture: GeneralizedMixture

    def density(self, residual: np.ndarray, band: int) -> np.ndarray:
        weights = self.mixture.band_weights[:, band]
        in_band = NoiseMixture(
            weights[None], self.mixture.sigmas[:, band], self.mixture.shapes, np.array([[0, 1]])
        )
        return in_band.densities(np.abs(residual)) @ weights

    def mixture_in(self, scale: np.ndarray) -> GeneralizedMixture:
        """The mixture in the scene's units, given the scale of each usable band."""
        return replace(self.mixture, sigmas=self.mixture.sigmas * scale)


@dataclass(frozen=True, kw_only=True)
class Ggmm(MixtureModel):
    """A denoised row of the unfolding is centre + basis @ its coefficients."""

    basis: np.ndarray
    centre: np.ndarray
    levels: np.ndarray
    ridge: np.ndarray
    residual_mixture: NoiseMixture
    inflation: float
    rows: int
    left_out: np.ndarray

    @property
    def factorisation(self) -> Factorisation:
        right = self.basis / self.levels[:, None]
        return Factorisation(
            self.centre,
            self.levels,
            right,
            self.ridge,
            self.residual_mixture,
            self.inflation,
            self.rows,
            self.left_out,
        )

    def apply(self, strip: Strip, wanted: Wanted) -> Restored:
        restored = _restore(strip, self.factorisation, wanted)
        if not wanted.components or _is_picture(strip):
            return restored
        found = self.factorisation
        images = component_images(restored.coefficients, found.basis, found.left_variances, found.levels)
        return replace(restored, components=images)

    def survey(self, strip: Strip) -> Equations | int:
        if self.rows >= AMPLE_PIXELS * strip.values.shape[2]:
            return 0
        return self.factorisation.summed_equations(*_unfold(strip))

    def adapted(self, statistics: Equations | int) -> Model:
        if isinstance(statistics, int):
            return self
        refitted = self.factorisation.refitted(statistics)
        return replace(self, basis=refitted.basis, centre=refitted.centre)


@dataclass(frozen=True, kw_only=True)
class GgmmTiles(MixtureModel):
    """For a picture that was not seen whole. Some rows do not span others, so tiles are fitted anew."""

    algorithm: Algorithm
    asked_rank: int | None
    known_noise: np.ndarray | None

    def apply(self, strip: Strip, wanted: Wanted) -> Restored:
        xp = namespace(strip.values)
        values, replaced = xp.asarray(strip.values, copy=True), xp.zeros_like(strip.values, dtype=xp.bool)
        # A tile that is left as it is keeps its noise.
        uncertainty = xp.zeros_like(values) + asarray_like(values, self.noise) if wanted.uncertainty else None

        def restore(where: tuple[slice, ...]) -> None:
            tile = Strip(strip.values[where], None if strip.missing is None else strip.missing[where])
            if start := analyse_picture(*_unfold(tile), self.asked_rank, self.known_noise):
                restored = _restore(tile, factorise(*_unfold(tile), start, self.algorithm).state[1], wanted)
                values[where], replaced[where] = restored.values, restored.replaced
                if uncertainty is not None:
                    uncertainty[where] = restored.uncertainty

        down, across = (even_slices(length, -(-length // TILE)) for length in values.shape[:2])
        parallel_map(restore, [(rows, cols, slice(None)) for rows in down for cols in across])
        return Restored(values, replaced, uncertainty=uncertainty)

    def survey(self, strip: Strip) -> int:
        return 0

    def adapted(self, statistics: int) -> Model:
        return self


def fit(sample: Strip, request: Request, *, learn_shapes: bool = True) -> Model:
    """Algorithm 2 of the paper. Without `learn_shapes`, every component stays Gaussian."""
    bands, picture = sample.values.shape[2], _is_picture(sample)
    solver = request.options.get("solver", "almf")
    if not isinstance(solver, str) or solver not in SOLVERS:
        raise ValueError(f"solver must be 'irls' or 'almf', got {solver!r}")
    per_band = request.options.get("per_band", True)
    if not isinstance(per_band, bool | np.bool_):
        raise ValueError(f"per_band must be True or False, got {per_band!r}")
    components, max_iter = options.components(request.options, COMPONENTS), request.max_iter or MAX_ITER
    algorithm = Algorithm(solver, components, learn_shapes, bool(per_band) and not picture, max_iter)
    if picture:
        start = analyse_picture(*_unfold(sample), request.rank, request.noise)
    else:
        start = analyse_cube(sample, request, per_band=algorithm.per_band)
    if start is None:
        return Unchanged.of(bands, options.NOT_SEPARABLE)
    if not picture and sample.values.shape != request.scene_shape and start.rows < AMPLE_PIXELS * bands:
        options.require_memory(request, sample, start.rank, stacks=SURVEY_STACKS)

    run = factorise(*_unfold(sample), start, algorithm, request.progress)
    found = run.state[1]
    mixture = _noise_mixture(found, bands)
    parts = zip(mixture.weights, mixture.shapes, strict=True)
    kinds = ", ".join(f"{weight:.1%} of shape {shape:.1f}" for weight, shape in parts if weight >= 5e-4)
    shared: dict[str, Any] = {
        "noise": np.sqrt(np.sum(mixture.band_weights * mixture.sigmas**2, axis=0)),
        "rank": start.rank,
        "iterations": run.iterations,
        "converged": run.converged,
        "findings": (Finding(f"generalized Gaussian noise: {kinds}"),),
        "mixture": mixture,
    }
    if picture and sample.values.shape != request.scene_shape:
        return GgmmTiles(**shared, algorithm=algorithm, asked_rank=request.rank, known_noise=request.noise)
    return Ggmm(
        **shared,
        basis=found.basis,
        centre=found.centre,
        levels=found.levels,
        ridge=found.ridge,
        residual_mixture=found.mixture,
        inflation=found.inflation,
        rows=found.rows,
        left_out=found.left_out,
    )


def _noise_mixture(found: Factorisation, bands: int) -> GeneralizedMixture:
    """The mixture of the noise rather than of the residual, the commonest component first."""
    fitted = found.mixture
    weights = np.vstack([fitted.sound_weights.T, fitted.impulses[:, 0]]) * np.ones(bands)
    sigmas = np.vstack([np.outer(fitted.sigmas, np.ones(len(fitted.weights))), fitted.impulses[:, 1]])
    sigmas = sigmas * found.inflation * found.levels[:bands]
    order = np.argsort(-weights.sum(axis=1))[: np.count_nonzero(weights.any(axis=1))]
    return GeneralizedMixture(weights[order], np.append(fitted.shapes, SHAPES[1])[order], sigmas[order])


def _is_picture(strip: Strip) -> bool:
    return strip.values.shape[2] < SHORTEST_SIDE


def _unfold(strip: Strip) -> tuple[Array, Array | None]:
    xp = namespace(strip.values)
    rows, _, bands = strip.values.shape
    shape = (rows, -1) if _is_picture(strip) else (-1, bands)
    missing = None if strip.missing is None else xp.reshape(strip.missing, shape)
    return xp.reshape(strip.values, shape), missing


def _restore(strip: Strip, found: Factorisation, wanted: Wanted) -> Restored:
    xp, shape = namespace(strip.values), strip.values.shape
    right, levels, centre = (
        asarray_like(strip.values, part) for part in (found.right, found.levels, found.centre)
    )

    def of_block(matrix: Matrix) -> list[Array]:
        left = found.project(matrix)
        fit = left @ right.T
        parts = [left, fit * levels + centre, xp.abs(matrix.values - fit) > REPLACED_BEYOND]
        return [*parts, xp.sqrt(found.variances(matrix, left)) * levels] if wanted.uncertainty else parts

    left, *cubes = (
        xp.concat(parts) for parts in zip(*found.each_block(of_block, *_unfold(strip)), strict=True)
    )
    values, replaced, *uncertainty = (xp.reshape(cube, shape) for cube in cubes)
    coefficients = left if _is_picture(strip) else xp.reshape(left, (*shape[:2], -1))
    return Restored(
        values, replaced, coefficients=coefficients, uncertainty=uncertainty[0] if uncertainty else None
    )


METHOD = Method(
    fit,
    options=("components", "solver", "per_band", "noise"),
    common_scale=True,
    whole_rows_below=SHORTEST_SIDE,
)
