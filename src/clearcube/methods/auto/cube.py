"""The fitted model of a cube, and how it denoises a strip."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clearcube.engine.arrays import (
    Array,
    any_of,
    asarray_like,
    assign,
    assign_result,
    band_matmul,
    masked,
    namespace,
    to_host,
)
from clearcube.engine.contract import STEPS, Model, Restored, Strip, Wanted
from clearcube.engine.reductions import band_any
from clearcube.engine.scatter import put_pixels, take_pixels
from clearcube.engine.threads import blocks, by_blocks, parallel_map
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.check import NoiseCheck, squares_of
from clearcube.methods.auto.faults import FaultMixture
from clearcube.methods.auto.findings import stripe_findings
from clearcube.methods.auto.keep import KeptSpectra
from clearcube.methods.auto.pixel_noise import PixelNoise
from clearcube.methods.auto.prior import PatchPrior
from clearcube.methods.auto.repair import Projection, project
from clearcube.methods.auto.sensor import (
    at_levels,
    find_dead_lines,
    find_flat_pixels,
    find_highlights,
)
from clearcube.methods.auto.steps import chosen_steps, variance_left
from clearcube.methods.auto.stripes.estimate import LineResponse, estimate_stripes
from clearcube.methods.auto.stripes.lines import COLUMNS, Direction
from clearcube.methods.auto.stripes.profile import sum_lines
from clearcube.methods.auto.stripes.remove import destripe
from clearcube.methods.auto.subspace import Subspace
from clearcube.methods.auto.survey import Survey, rare_directions, row_step, summed_share, unexplained
from clearcube.methods.auto.swath import narrowed, swath_of, widened


@dataclass(frozen=True, kw_only=True)
class CubeModel(Model):
    """Each term of the model in `docs/auto.md`, in standard units."""

    subspace: Subspace
    mixture: FaultMixture
    pixel_noise: PixelNoise
    prior: PatchPrior
    check: NoiseCheck
    stuck: np.ndarray
    """(levels, bands), filled up with NaN."""
    ceiling: np.ndarray
    contrast: np.ndarray
    """The inverse of each band's mean above the sensor's zero: how a gain follows the centred value."""
    directions: tuple[Direction, ...]
    """Of the stripes. Each strip shows its own, but for those along whole columns."""
    columns: LineResponse | None
    kept_rank: int | None
    samples: float
    """How many independent spectra the subspace was learned from."""
    learns: bool = True
    """Whether a survey may still add rare materials; not once it is frozen."""

    def apply(self, strip: Strip, wanted: Wanted) -> Restored:
        if (swath := swath_of(strip)) is None:
            return self._restore(strip, wanted)
        columns = self.columns and LineResponse(self.columns.offset[swath], self.columns.gain[swath])
        restored = replace(self, columns=columns)._restore(narrowed(strip, swath), wanted)
        return widened(restored, swath, strip.values.shape[1])

    def _restore(self, strip: Strip, wanted: Wanted) -> Restored:
        xp, values, subspace = namespace(strip.values), strip.values, self.subspace
        # A signal to keep is no evidence of a stripe or a fault.
        judge = subspace if wanted.keep is None else subspace.widened(wanted.keep.T, c.KEPT_VARIANCE)
        broken, highlights, saturated = self._broken(strip)
        gaps, flat = any_of(strip.missing, broken, highlights), find_flat_pixels(values)
        if strip.missing is not None:
            flat &= band_any(~strip.missing)
        keeps_flat = self.kept_rank is None and (xp is not np or flat.any())
        spared = any_of(flat[..., None] if keeps_flat else None, highlights)
        plain, stripes = wanted.steps == STEPS and wanted.strength == 1 and wanted.keep is None, None
        spares = spared is not None or not plain
        centred = xp.empty_like(values) if spares else values
        self._centre(values, centred)
        for direction in self.directions:
            if direction != COLUMNS:
                destripe(judge, centred, gaps, direction, self.contrast)
        if not plain and self.directions:
            stripes = values - asarray_like(values, subspace.mean) - centred
            assign(stripes, 0.0, where=any_of(xp.abs(values) > 10 * c.WILD, gaps))

        seen, signal = project(judge, self.mixture, centred, gaps), None
        if wanted.keep is not None:
            kept = KeptSpectra.of(wanted.keep, subspace.precision)
            signal = kept.signal(seen.spectra)
            seen.spectra[...] -= signal
            seen = replace(seen, coefficients=subspace.project(seen.spectra))
            if stripes is not None:
                signal, stripes = signal + kept.signal(stripes), stripes - kept.signal(stripes)
        scale, loudest = self.pixel_noise.scales(xp.where(flat, xp.nan, seen.roughness))
        cube, images, variance = self._denoise(seen, scale, loudest, wanted)

        replaced = any_of(broken, seen.faults)
        if wanted.keep is not None:
            cube += signal
            if variance is not None:
                variance += scale[..., None] ** 2 * asarray_like(
                    cube, kept.variance(subspace.noise.covariance)
                )
        if not plain:
            if variance is not None:
                noise = (scale[..., None] * asarray_like(cube, self.noise)) ** 2
                variance = variance_left(variance, noise, values - cube, stripes, replaced, wanted)
            cube = chosen_steps(values, cube, stripes, replaced, wanted)
        if spared is not None:
            assign(cube, values, where=spared)
        replaced = replaced if "repair" in wanted.steps else None
        if saturated is not None and replaced is not None:
            saturated &= ~replaced
        return Restored(
            cube,
            replaced,
            saturated,
            uncertainty=None if variance is None else xp.sqrt(variance),
            components=images[..., : self.rank] if wanted.components else None,
            spares=spares,
        )

    def _broken(self, strip: Strip) -> tuple[Array | None, Array | None, Array | None]:
        """Values that are dead or stuck, those in saturated highlights, and all that are at the ceiling."""
        dead, stuck = find_dead_lines(strip.values, strip.missing), at_levels(strip.values, self.stuck)
        if not np.isfinite(self.ceiling).any():
            return any_of(dead, stuck), None, None
        saturated = at_levels(strip.values, self.ceiling[None])
        highlights = find_highlights(saturated if stuck is None else saturated & ~stuck)
        broken = any_of(dead if dead is None or highlights is None else dead & ~highlights, stuck)
        return broken, highlights, saturated

    def _centre(self, values: Array, centred: Array) -> None:
        """Write `values` less the mean, and less the stripes along whole columns."""
        columns = self.columns
        offset = asarray_like(values, self.subspace.mean + (0 if columns is None else columns.offset))
        response = (
            None if columns is None or columns.response is None else asarray_like(values, columns.response)
        )

        def centre(rows: slice) -> None:
            part = centred[rows, ...]
            assign_result(part, "subtract", values[rows, ...], offset)
            if response is not None:
                part *= response

        parallel_map(centre, blocks(values))

    def _denoise(
        self, seen: Projection, scale: Array, loudest: Array, wanted: Wanted
    ) -> tuple[Array, Array, Array | None]:
        """Filter the coefficient images, let the check decide what stays, and rebuild the spectra in place.

        Returns the spectra, the images, and the variance of the error if it is wanted.
        """
        subspace, cube = self.subspace, seen.spectra
        xp, mean = namespace(cube), asarray_like(cube, subspace.mean)
        images, variance = self.prior.denoise(
            *seen.observations(subspace, scale), variance=wanted.uncertainty
        )
        # A pixel far out along a learned direction feels that direction's error, which is in its residual.
        leverage = by_blocks(lambda part: (subspace.distance(part) / self.samples,), images)[0]
        # Far beyond a leverage of one it was not in the sample, and the check can see that error.
        kept = xp.minimum(xp.minimum(leverage, 2 / (leverage + 1e-9)) ** 2 + self._residual_kept, 0.99)
        if variance is not None:
            outside = xp.minimum(leverage, 1.0) + (kept * scale[..., None]) ** 2
            variance = self._error_variance(variance, outside)
        if seen.imputed.size:
            # A pixel that was hardly measured has no measurement to keep.
            measured = seen.known >= c.HARDLY_KNOWN
            kept, loudest = masked(kept, measured[..., None]), xp.where(measured, loudest, xp.inf)

        pixels, squares = squares_of(to_host(self.check.beyond(cube, images, subspace.synthesis, loudest)))
        before = take_pixels(cube, pixels) + mean
        self._rebuild(cube, images, kept)
        if pixels.size:
            after, level = take_pixels(cube, pixels), take_pixels(scale[..., None], pixels)
            loud = take_pixels(loudest[..., None], pixels) * (1 - take_pixels(kept, pixels))
            removed = masked(before - after, xp.isfinite(loud))
            back, stays = self.check.restored(removed, loud, level, pixels, squares)
            put_pixels(cube, pixels, after + back)
            if variance is not None:
                noise = level * asarray_like(cube, self.noise)
                put_pixels(variance, pixels, take_pixels(variance, pixels) + (stays * noise) ** 2)
        if seen.repaired is not None and (xp is not np or seen.repaired.rare.any()):
            places, spectra, _, rare = seen.repaired
            put_pixels(cube, places, xp.where(rare, spectra + mean, take_pixels(cube, places)))
        if self.kept_rank is not None:
            strongest = band_matmul(cube - mean, subspace.analysis[:, : self.kept_rank])
            cube = band_matmul(strongest, subspace.synthesis[: self.kept_rank]) + mean
        return cube, images, variance

    def _rebuild(self, spectra: Array, images: Array, kept: Array) -> None:
        """Turn centred spectra into the scene of their images, with this share of what that leaves."""
        xp = namespace(spectra)
        synthesis = np.vstack([self.subspace.synthesis, self.subspace.mean]).astype(np.float32)

        def rebuild(rows: slice) -> None:
            part, share = spectra[rows, ...], kept[rows, ...]
            part *= share
            part += band_matmul(
                xp.concat([images[rows, ...] * (1 - share), xp.ones_like(share)], axis=2), synthesis
            )

        parallel_map(rebuild, blocks(spectra))

    @property
    def _residual_kept(self) -> float:
        """The more components lie above the noise edge, the more of the scene lies just under it."""
        return float(np.clip((self.subspace.rank / c.RESIDUAL_RANK) ** 3, *c.RESIDUAL_KEPT))

    def _error_variance(self, variance: Array, outside: Array) -> Array:
        """The posterior's, plus what lies `outside` the learned directions, and the scene that they miss."""
        subspace, bands = self.subspace, self.noise.size
        outside = outside + c.HIDDEN_SCENE * (bands / self.samples) ** 0.5 * (subspace.rank + 2) / bands
        return band_matmul(variance, c.WRONG_CLASS * subspace.synthesis**2) + outside * asarray_like(
            variance, self.noise**2
        )

    def survey_step(self, rows: int, scene_rows: int) -> int:
        return row_step(rows, summed_share(scene_rows, self.needs_survey))

    def survey(self, strip: Strip) -> Survey:
        values, gaps = strip.values, any_of(strip.missing, *self._broken(strip)[:2])
        rows = values.shape[0] * strip.step
        summed = max(
            round(rows * summed_share(strip.scene_rows or 1, self.needs_survey)), c.FEWEST_LINE_PIXELS
        )
        members = COLUMNS.lines(*values.shape[:2]).members(summed)
        profile = sum_lines(self.subspace, values, gaps, members, steps=True, centre=self.subspace.mean)
        rare: tuple[float, Any] = (0.0, 0.0)
        if self.learns:
            rare = unexplained(self.subspace, self.mixture, self.check, replace(strip, missing=gaps))
        return Survey(rows, profile, *rare)

    def adapted(self, statistics: Survey) -> Model:
        lines = replace(COLUMNS.lines(1, len(statistics.profile.scene)), length=statistics.rows)
        columns = estimate_stripes(self.subspace, statistics.profile, lines, self.contrast)
        others = [
            finding
            for finding in self.findings
            if finding.kind not in map(COLUMNS.phrase, ("offset", "gain"))
        ]
        model = replace(
            self,
            columns=columns,
            directions=tuple(dict.fromkeys((*self.directions, *[COLUMNS] * (columns is not None)))),
            findings=(*others, *(stripe_findings(COLUMNS, columns, self.subspace) if columns else ())),
        )
        if not (rare := rare_directions(self.subspace, statistics, columns)).size:
            return model
        subspace = self.subspace.widened(rare, c.KEPT_VARIANCE)
        more = (0, subspace.signal.size - self.subspace.signal.size)
        # They are absent from all but a few pixels, which the prior knows by their misfit.
        prior = replace(
            self.prior, mean=np.pad(self.prior.mean, more), signal=np.pad(self.prior.signal, more)
        )
        return replace(model, subspace=subspace, prior=prior, rank=self.kept_rank or subspace.rank)

    def frozen(self) -> Model:
        return replace(self, columns=None, learns=False)

    @property
    def needs_survey(self) -> bool:
        return COLUMNS in self.directions

    def density(self, residual: np.ndarray, band: int) -> np.ndarray:
        sigma, rate = self.noise[band], self.mixture.rate[band]
        core = np.exp(-((residual / sigma) ** 2) / 2) / np.sqrt(2 * np.pi)
        faults = np.exp(-2 * np.abs(residual / sigma) / c.FAULT_WIDTH) / c.FAULT_WIDTH
        return ((1 - rate) * core + rate * faults) / sigma
