"""The model of a picture or a cube of few bands: no low rank, so the spatial prior does all the work."""

from dataclasses import dataclass, replace

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, band_matmul, namespace, to_host_float64
from clearcube.engine.contract import Finding, Request, Restored, Strip, Wanted
from clearcube.methods.auto.images import filtered
from clearcube.methods.auto.model import AutoModel, Wishes, common_findings
from clearcube.methods.auto.moments import Scatter
from clearcube.methods.auto.noise import picture
from clearcube.methods.auto.noise.bands import COMMONEST, RAREST, BandMixture
from clearcube.methods.auto.noise.saturation import Peaks
from clearcube.methods.auto.screen import Screened, screen
from clearcube.methods.auto.settle import Settled
from clearcube.methods.auto.spatial.windows import fill_from_neighbours
from clearcube.methods.auto.subspace import Subspace, principal

PASSES = 4
SEARCH_ROUNDS = 4
# Every photo has a few specks that look like impulses; below this share of its calm values, they are its own.
FEWEST_IMPULSES = 1e-3
FIRST_SHARE = 0.05
SMALLEST_SIDE = 8


@dataclass(frozen=True)
class Impulses:
    """How to find impulses in a picture, and how common they are in each band."""

    predictor: np.ndarray
    share: np.ndarray
    span: np.ndarray


@dataclass(frozen=True, kw_only=True)
class PictureModel(AutoModel):
    """White noise of its own level in each band, impulses, and a spatial prior on all bands together."""

    impulses: Impulses | None

    def apply(self, strip: Strip, wanted: Wanted) -> Restored:
        screened = screen(strip, self.sensor)
        if self.impulses is None or min(strip.values.shape[:2]) < 3:
            return self.restore(screened, *_with_gaps_filled(screened))
        return self.restore(screened, *_search_impulses(screened, self.impulses)[:2])

    def survey(self, strip: Strip) -> Peaks:
        return Peaks.of(strip.values, strip.missing)

    def adapted(self, statistics: Peaks) -> "PictureModel":
        return replace(self, sensor=self.sensor_with(statistics))

    def restore(self, screened: Screened, filled: Array, trust: Array) -> Restored:
        """Filter, and between passes put the estimate in place of the values that are not trusted."""
        xp, subspace = namespace(filled), self.subspace
        centred = screened.values - asarray_like(filled, subspace.mean)
        known = trust if screened.highlights is None else xp.where(screened.highlights, 1.0, trust)
        estimate, pilot = filled - asarray_like(filled, subspace.mean), None
        for _ in range(PASSES):
            images = band_matmul(estimate + known * (centred - estimate), subspace.analysis)
            pilot = filtered(images, None, subspace, pilot)
            estimate = band_matmul(pilot, subspace.basis.T)
        state = Settled(centred, pilot, subspace.basis, trust, outliers=trust < 0.5)
        return self.finish(screened, state, pilot, subspace)


def learn_picture(screened: Screened, request: Request) -> tuple[PictureModel, Array, Array] | None:
    """The model of a sample, with that sample filled in and the trust in each value; None if too small."""
    xp, bands = namespace(screened.values), screened.values.shape[2]
    impulses = None
    filled, trust = _with_gaps_filled(screened)
    if min(filled.shape[:2]) >= SMALLEST_SIDE:
        found = _search_impulses(screened, None)
        if found[2].share.mean() >= FEWEST_IMPULSES:
            filled, trust, impulses = found
    noise = picture.estimate_noise(filled, screened.present)
    if noise is None:
        return None
    pixels = Scatter.of(filled, screened.present)
    subspace = principal(Subspace.of_noise(pixels.mean, *noise), pixels.covariance, pixels.number, rank=bands)
    # Filled values hold no noise, so the filters see less of it than the sensor made.
    counted = trust if screened.present is None else trust * screened.present
    sigma = (
        subspace.sigma
        / np.maximum(to_host_float64(xp.sum(counted, axis=(0, 1))) / pixels.number, 0.05) ** 0.5
    )
    mixture = BandMixture.gaussian(sigma)
    if impulses is not None:
        mixture = replace(
            mixture, share=impulses.share, tail=np.maximum(impulses.span / 4 / sigma, mixture.tail)
        )
    model = PictureModel(
        noise=sigma,
        rank=request.rank or bands,
        iterations=1,
        converged=True,
        findings=tuple(map(Finding, common_findings(screened, mixture))),
        subspace=subspace,
        band_mixture=mixture,
        sensor=screened.sensor,
        units=request.units,
        wishes=Wishes.of(request, subspace, pixels.covariance),
        impulses=impulses,
    )
    return model, filled, trust


def _search_impulses(screened: Screened, known: Impulses | None) -> tuple[Array, Array, Impulses]:
    """The values with impulses and gaps filled, the trust in each, and the model, learned if not `known`."""
    xp = namespace(screened.values)
    values, valid = _with_gaps_filled(screened)
    counted = valid if screened.present is None else valid * screened.present
    bands = values.shape[2]
    if known is None:
        some = np.quantile(picture.sample_patches(values, None, 1, 1)[:, 0], [0.002, 0.998], axis=0)
        model = Impulses(np.zeros(0), np.full(bands, FIRST_SHARE), some[1] - some[0] + 1e-3)
    else:
        model = known
    prediction = picture.local_median(values)
    if bands >= 3:
        # A speck of the scene shows in all bands.
        prediction = (
            prediction + xp.sort(values - prediction, axis=2, stable=False)[:, :, bands // 2 : bands // 2 + 1]
        )
    error = values - prediction
    sound = valid * xp.astype(xp.abs(error) <= 4 * picture.local_spread(error, valid), values.dtype)
    filled = prediction + sound * error
    lowest, highest = xp.min(prediction, axis=(0, 1)), xp.max(prediction, axis=(0, 1))
    lowest, highest = lowest - (highest - lowest) / 4, highest + (highest - lowest) / 4
    for _ in range(SEARCH_ROUNDS):
        if known is None:
            model = replace(model, predictor=picture.fit_predictor(filled, screened.present))
        # In wide gaps, predictions feed on each other and could grow without bound.
        prediction = xp.clip(picture.predicted(filled, model.predictor), lowest, highest)
        error = values - prediction
        spread = picture.local_spread(error, sound)
        chance = picture.impulse_chance(error, spread, model.share, model.span)
        sound = valid * (1 - chance)
        filled = prediction + sound * error
        if known is None:
            # Impulses fall anywhere, while a scene's own surprises keep to its busy parts.
            calm = counted * xp.astype(spread <= xp.mean(spread, axis=(0, 1)), values.dtype)
            number = to_host_float64(xp.sum(calm, axis=(0, 1))) + 1
            share = to_host_float64(xp.sum(calm * chance, axis=(0, 1))) / number
            # Half of all impulses land over a quarter of the range away, and a scene's specks seldom do.
            far = xp.astype(
                xp.abs(error) > xp.maximum(6 * spread, asarray_like(error, model.span / 4)), values.dtype
            )
            share = np.minimum(share, 4 * to_host_float64(xp.sum(calm * far, axis=(0, 1))) / number)
            model = replace(model, share=np.clip(share, RAREST, COMMONEST))
    if screened.highlights is not None:
        filled = xp.where(screened.highlights, values, filled)
    return filled, sound, model


def _with_gaps_filled(screened: Screened) -> tuple[Array, Array]:
    xp = namespace(screened.values)
    if screened.valid is None:
        return screened.values, xp.ones_like(screened.values)
    known = (
        screened.valid if screened.highlights is None else xp.where(screened.highlights, 1.0, screened.valid)
    )
    return fill_from_neighbours(screened.values, known, rings=6), screened.valid
