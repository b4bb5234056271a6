"""Project a strip onto the subspace. Only pixels with a gap or a stray value take the slow path."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, assign, band_matmul, namespace, to_host, zeros
from clearcube.engine.threads import by_blocks
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.faults import FaultMixture, find_faults, wild
from clearcube.methods.auto.pixel_noise import neighbour_medians, roughness
from clearcube.methods.auto.scatter import put_pixels, take_pixels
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
    repaired: Repaired | None

    @cached_property
    def faults(self) -> Array | None:
        """(rows, cols, bands), or None for all false."""
        if self.repaired is None:
            return None
        faults = zeros(self.spectra, self.spectra.shape, self.repaired.faults.dtype)
        put_pixels(faults, self.repaired.places, self.repaired.faults)
        return faults

    def observations(self, subspace: Subspace, scale: Array) -> tuple[Array, Array]:
        """The coefficients as the scene's plus noise, and that noise's scale.

        Imputing had shrunk the coefficients, and that is undone in place.
        """
        if self.repaired is None:
            return self.coefficients, scale
        places, signal = self.repaired.places, asarray_like(scale, subspace.signal)
        growth = (1 / take_pixels(self.known[..., None], places) + signal) / (1 + signal)
        put_pixels(self.coefficients, places, take_pixels(self.coefficients, places) * growth)
        return self.coefficients, scale / namespace(scale).sqrt(self.known)


def project(subspace: Subspace, mixture: FaultMixture, centred: Array, gaps: Array | None) -> Projection:
    """`centred` is (rows, cols, bands), and is repaired in place."""
    xp, bands = namespace(centred), centred.shape[2]
    per_limit = asarray_like(centred, 1 / (mixture.core * mixture.limit))

    usual = float(np.sum(mixture.core**2))

    def screen(spectra: Array) -> tuple[Array, ...]:
        coefficients = subspace.project(spectra)
        discrepancy = subspace.discrepancy(spectra, coefficients)
        power = xp.vecdot(discrepancy, discrepancy)
        rough = roughness(discrepancy, power)
        discrepancy *= per_limit
        discrepancy *= discrepancy
        return coefficients, rough, power / usual, xp.max(discrepancy, axis=2)

    coefficients, rough, power, worst = by_blocks(screen, centred)
    # A pixel is as loud as it seems only if its neighbours along a row or a column are loud too.
    near = neighbour_medians(power)
    suspect = worst > xp.maximum(xp.minimum(power, xp.maximum(near[..., 0], near[..., 1])), 1.0)
    places = np.flatnonzero(to_host(suspect if gaps is None else suspect | xp.any(gaps, axis=2)))
    known = xp.ones_like(rough)
    if not places.size:
        return Projection(centred, coefficients, rough, known, None)

    spectra, holes = take_pixels(centred, places), None if gaps is None else take_pixels(gaps, places)
    flags, filled, rest = by_blocks(partial(find_faults, subspace, mixture), spectra, holes)
    shares = _shares(subspace)

    def settle(
        spectra: Array, filled: Array, flags: Array, holes: Array, solid: Array, rest: Array
    ) -> tuple[Array, ...]:
        # What neighbours continue, or what takes more bands than independent faults would, is scene.
        count = band_matmul(xp.astype(flags, spectra.dtype), np.ones((bands, 1)))[:, 0]
        # Nor is there evidence in a pixel that has no bands to spare, or is not otherwise ordinary.
        gone = 0 if holes is None else xp.sum(xp.astype(holes, count.dtype), axis=1)
        distance = subspace.distance(subspace.project(filled))[:, 0]
        doubtful = (count > mixture.most_in_a_pixel) | (
            bands - subspace.rank - count - gone < c.SPARE_WITNESSES
        )
        doubtful |= (rest > c.ORDINARY_PIXEL) | (distance > c.RARE_DISTANCE * subspace.signal.size)
        rare = solid | (
            (mixture.improbable_runs(flags) | (flags & doubtful[:, None]))
            & ~_spikes(spectra if holes is None else xp.where(holes, filled, spectra))
        )
        assign(filled, spectra, where=rare)
        flags = flags & ~rare
        lost = band_matmul(xp.astype(flags if holes is None else flags | holes, spectra.dtype), shares)
        coefficients = subspace.project(filled)
        rough = roughness(subspace.discrepancy(filled, coefficients)) / xp.maximum(1 - lost[:, 1], 1e-3)
        rough = xp.where(lost[:, 1] > 0.75, xp.nan, rough)
        return filled, coefficients, rough, xp.maximum(1 - lost[:, 0], c.LEAST_KNOWN), flags, rare

    settled = by_blocks(
        settle, spectra, filled, flags, holes, _solid(flags, places, rough.shape, mixture), rest
    )
    for whole, part in zip((centred, coefficients, rough, known), settled, strict=False):
        put_pixels(whole, places, part)
    return Projection(centred, coefficients, rough, known, Repaired(places, spectra, *settled[4:]))


def _spikes(spectra: Array) -> Array:
    """The one or two wild values of a pixel that tower over the bands beside them, whatever its material."""
    xp, size = namespace(spectra), abs(spectra)
    framed = xp.concat([0 * size[:, :2], size, 0 * size[:, :2]], axis=1)
    beside = xp.maximum(
        xp.minimum(framed[:, 1:-3], framed[:, 3:-1]), xp.maximum(framed[:, :-4], framed[:, 4:])
    )
    spikes = wild(spectra) & (size > c.WILD * beside)
    return spikes & (xp.sum(xp.astype(spikes, xp.int16), axis=1, keepdims=True) <= c.WIDEST_IMPULSE)


def _shares(subspace: Subspace) -> np.ndarray:
    """(bands, 2): each band's share of the information on the coefficients, and of the bands."""
    leverage = np.sum((subspace.analysis * subspace.noise.sigma[:, None]) ** 2, axis=1)
    return np.stack([leverage / leverage.sum(), np.full(leverage.size, 1 / leverage.size)], axis=1)


def _solid(flags: Array, places: np.ndarray, shape: tuple[int, int], mixture: FaultMixture) -> Array:
    """The flags of the pixels at `places` that fill a 3 × 3 block in one band, beyond chance."""
    xp, slots = namespace(flags), np.full((shape[0] + 4, shape[1] + 4), -1)
    row, col = np.divmod(places, shape[1])
    slots[row + 2, col + 2] = np.arange(places.size)
    block = np.stack([slots[row + 2 + i, col + 2 + j] for i, j in np.ndindex(3, 3)])
    corners = np.flatnonzero((block >= 0).all(axis=0))
    if not corners.size:
        return xp.zeros_like(flags)
    strays = asarray_like(flags, mixture.rate**9 < c.CHANCE / 10)
    for members in block[:, corners]:
        strays = strays & xp.take(flags, asarray_like(flags, members), axis=0)
    solid, found = xp.concat([strays, xp.zeros_like(flags[:1, :])]), xp.zeros_like(flags)
    slots[...] = corners.size
    slots[row[corners] + 2, col[corners] + 2] = np.arange(corners.size)
    for i, j in np.ndindex(3, 3):
        found |= xp.take(solid, asarray_like(flags, slots[row + i, col + j]), axis=0)
    return found
