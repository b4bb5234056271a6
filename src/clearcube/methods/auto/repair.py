"""Project a strip onto the subspace. Only pixels with a stray value take the slow path."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from clearcube.engine.arrays import (
    Array,
    asarray_like,
    band_matmul,
    bounded,
    namespace,
    to_host,
    zeros,
)
from clearcube.engine.reductions import band_any, band_max, pixel_count
from clearcube.engine.scatter import pixel_blocks, put_pixels, take_pixels
from clearcube.engine.threads import by_blocks, parallel_map
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.faults import FaultMixture
from clearcube.methods.auto.fields import in_fields, solid_flags
from clearcube.methods.auto.gaps import filled_in, lost_shares
from clearcube.methods.auto.pixel_noise import NEIGHBOURS, neighbour_medians, roughness
from clearcube.methods.auto.rare import settle
from clearcube.methods.auto.strays import find_faults
from clearcube.methods.auto.subspace import Subspace


class Repaired(NamedTuple):
    """The pixels that took the slow path."""

    places: np.ndarray
    measured: Array
    faults: Array
    """(places, bands)."""
    rare: Array
    """Values that stray as faults do, but are scene."""


@dataclass(frozen=True)
class Projection:
    """A strip's pixels, each with its faults and gaps imputed."""

    spectra: Array
    """(rows, cols, bands), centred."""
    coefficients: Array
    roughness: Array
    """(rows, cols); NaN where too little of a pixel is known."""
    known: Array
    """(rows, cols): the share of a pixel's information on its coefficients that was measured."""
    imputed: np.ndarray
    """The flat places of the pixels in which that may be less than all."""
    repaired: Repaired | None

    @cached_property
    def faults(self) -> Array | None:
        """(rows, cols, bands), or None for all false."""
        if self.repaired is None:
            return None
        faults = zeros(self.spectra, self.spectra.shape, self.repaired.faults.dtype)
        put_pixels(faults, self.repaired.places, self.repaired.faults)
        return faults

    def count_faults(self, among: np.ndarray) -> np.ndarray:
        """In each band, among these (rows, cols) pixels."""
        if self.repaired is None:
            return np.zeros(self.spectra.shape[2])
        return pixel_count(self.repaired.faults[among.ravel()[self.repaired.places]])

    def fault_power(self, subspace: Subspace) -> float:
        """The mean square of what was taken out of the values, in units of the noise's."""
        if self.repaired is None:
            return 0.0
        removed = self.repaired.measured - take_pixels(self.spectra, self.repaired.places)
        return float(np.einsum("pb,pb->b", removed, removed) @ subspace.noise.sigma**-2 / self.spectra.size)

    def observations(self, subspace: Subspace, scale: Array) -> tuple[Array, Array]:
        """The coefficients as the scene's plus noise, and that noise's scale.

        Imputing had shrunk the coefficients, and that is undone in place.
        """
        if not self.imputed.size:
            return self.coefficients, scale
        places, signal = self.imputed, asarray_like(scale, subspace.signal)
        growth = (1 / take_pixels(self.known[..., None], places) + signal) / (1 + signal)
        put_pixels(self.coefficients, places, take_pixels(self.coefficients, places) * growth)
        return self.coefficients, scale / namespace(scale).sqrt(self.known)


def project(subspace: Subspace, mixture: FaultMixture, centred: Array, gaps: Array | None) -> Projection:
    """`centred` is (rows, cols, bands), and is repaired in place."""
    xp = namespace(centred)
    per_core, per_limit = (asarray_like(centred, 1 / part) for part in (mixture.core, mixture.limit))
    # The mean size, unlike the mean square, is raised little by a few faults and their echoes.
    to_loudness = np.full((mixture.core.size, 1), (np.pi / 2) ** 0.5 / mixture.core.size)

    def screen(spectra: Array) -> tuple[Array, ...]:
        coefficients = subspace.project(spectra)
        discrepancy = subspace.discrepancy(spectra, coefficients)
        rough = roughness(discrepancy)
        discrepancy *= per_core
        size = xp.abs(discrepancy)
        loudness = band_matmul(size, to_loudness)
        high = size > c.FIELD_SIGMAS * bounded(loudness, 1.0)
        size *= per_limit
        return coefficients, rough, loudness[..., 0], band_max(size), high

    lost = zeros(centred, (*centred.shape[:2], 2))
    imputed = np.zeros(0, np.intp) if gaps is None else _fill_gaps(subspace, centred, gaps, lost)
    coefficients, rough, loudness, worst, high = by_blocks(screen, centred)
    # A pixel is as loud as it seems only if its neighbours along a row or a column are loud too.
    nearby = xp.maximum(*neighbour_medians(loudness, NEIGHBOURS[:2]))
    # Where faults are common and echo through the bands, they make the neighbours loud as well.
    nearby /= 1 + float(mixture.rate.sum()) * (subspace.noise.echo - 1)
    places = np.flatnonzero(to_host(worst > bounded(xp.minimum(loudness, nearby), 1.0)))
    repaired = None
    if places.size:
        spectra, holes = take_pixels(centred, places), None if gaps is None else take_pixels(gaps, places)
        flags, filled, discrepancy = by_blocks(partial(find_faults, subspace, mixture), spectra, holes)
        put_pixels(high, places, take_pixels(high, places) | flags)
        solid = solid_flags(flags, places, high, mixture)
        put_pixels(rough, places, roughness(discrepancy))
        level = _noise_around(rough / float(np.mean(mixture.core**2)), places)
        *settled, faults, rare = by_blocks(
            partial(settle, subspace, mixture), spectra, holes, flags, filled, discrepancy, solid, level
        )
        for whole, part in zip((centred, coefficients, rough, lost), (filled, *settled), strict=True):
            put_pixels(whole, places, part)
        repaired = Repaired(places, spectra, faults, rare)
    rough = xp.where(lost[..., 1] > 0.75, xp.nan, rough / bounded(1 - lost[..., 1], 1e-3))
    if centred.shape[2] < c.MANY_BANDS and min(rough.shape) > 2:
        # Among few bands, a field in one makes its pixels rough, which must not pass for noise.
        rough = xp.where(in_fields(high), xp.nan, rough)
    known = bounded(1 - lost[..., 0], c.LEAST_KNOWN)
    struck = np.zeros(known.size, bool)
    struck[imputed] = struck[places] = True
    return Projection(centred, coefficients, rough, known, np.flatnonzero(struck), repaired)


def _fill_gaps(subspace: Subspace, centred: Array, gaps: Array, lost: Array) -> np.ndarray:
    """Impute in place, note what each pixel has `lost`, and give the flat places of those with gaps."""
    places = np.flatnonzero(to_host(band_any(gaps)))

    def fill(some: slice) -> None:
        own = places[some]
        holes = take_pixels(gaps, own)
        put_pixels(centred, own, filled_in(subspace, take_pixels(centred, own), holes))
        put_pixels(lost, own, lost_shares(subspace, holes))

    if places.size:
        parallel_map(fill, pixel_blocks(centred, places.size))
    return places


def _noise_around(rough: Array, places: np.ndarray) -> Array:
    """The noise variance at these pixels, if their column or their row is loud for longer than an object."""
    xp = namespace(rough)
    near, far = (neighbour_medians(rough, NEIGHBOURS[:2], step) for step in (1, c.OBJECT_SIDE))
    level = xp.maximum(*map(xp.minimum, near, far, strict=True))
    return bounded(take_pixels(level[..., None], places)[:, 0], 1.0)
