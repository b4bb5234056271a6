"""Project a strip onto the subspace. Only pixels with a stray value take the slow path."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from clearcube.engine.arrays import (
    Array,
    any_of,
    asarray_like,
    assign,
    band_matmul,
    bounded,
    namespace,
    to_host,
    zeros,
)
from clearcube.engine.reductions import band_any, band_count, band_max, pixel_count
from clearcube.engine.threads import by_blocks, parallel_map
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.faults import FaultMixture, wild
from clearcube.methods.auto.gaps import impute
from clearcube.methods.auto.pixel_noise import NEIGHBOURS, neighbour_medians, roughness
from clearcube.methods.auto.scatter import pixel_blocks, put_pixels, put_rows, take_pixels, update_rows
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
    per_limit = asarray_like(centred, 1 / (mixture.core * mixture.limit))
    # The mean size, unlike the mean square, is raised little by a few faults and their echoes.
    to_loudness = np.minimum(mixture.limit, 1e6)[:, None] * (np.pi / 2) ** 0.5 / mixture.limit.size

    def screen(spectra: Array) -> tuple[Array, ...]:
        coefficients = subspace.project(spectra)
        discrepancy = subspace.discrepancy(spectra, coefficients)
        rough = roughness(discrepancy)
        discrepancy *= per_limit
        size = xp.abs(discrepancy)
        return coefficients, rough, band_matmul(size, to_loudness)[..., 0], band_max(size)

    lost = zeros(centred, (*centred.shape[:2], 2))
    imputed = np.zeros(0, np.intp) if gaps is None else _fill_gaps(subspace, centred, gaps, lost)
    coefficients, rough, loudness, worst = by_blocks(screen, centred)
    # A pixel is as loud as it seems only if its neighbours along a row or a column are loud too.
    nearby = xp.maximum(*neighbour_medians(loudness, NEIGHBOURS[:2]))
    # Where faults are common and echo through the bands, they make the neighbours loud as well.
    nearby /= 1 + float(mixture.rate.sum()) * (subspace.noise.echo - 1)
    places = np.flatnonzero(to_host(worst > bounded(xp.minimum(loudness, nearby), 1.0)))
    repaired = None
    if places.size:
        spectra, holes = take_pixels(centred, places), None if gaps is None else take_pixels(gaps, places)
        flags, filled, discrepancy = by_blocks(partial(find_faults, subspace, mixture), spectra, holes)
        solid = _solid(flags, places, rough.shape, mixture)
        put_pixels(rough, places, roughness(discrepancy))
        level = _noise_around(rough / float(np.mean(mixture.core**2)), places)
        settle = partial(_settle, subspace, mixture)
        *settled, faults, rare = by_blocks(settle, spectra, holes, flags, filled, discrepancy, solid, level)
        for whole, part in zip((centred, coefficients, rough, lost), (filled, *settled), strict=True):
            put_pixels(whole, places, part)
        repaired = Repaired(places, spectra, faults, rare)
    rough = xp.where(lost[..., 1] > 0.75, xp.nan, rough / bounded(1 - lost[..., 1], 1e-3))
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
        put_pixels(centred, own, impute(subspace, take_pixels(centred, own), holes)[0])
        put_pixels(lost, own, _lost(subspace, holes))

    if places.size:
        parallel_map(fill, pixel_blocks(centred, places.size))
    return places


def _noise_around(rough: Array, places: np.ndarray) -> Array:
    """The noise variance at these pixels, if their column or their row is loud for longer than an object."""
    xp = namespace(rough)
    near, far = (neighbour_medians(rough, NEIGHBOURS[:2], step) for step in (1, c.OBJECT_SIDE))
    level = xp.maximum(*map(xp.minimum, near, far, strict=True))
    return bounded(take_pixels(level[..., None], places)[:, 0], 1.0)


def _settle(
    subspace: Subspace,
    mixture: FaultMixture,
    spectra: Array,
    holes: Array | None,
    flags: Array,
    filled: Array,
    discrepancy: Array,
    solid: Array,
    level: Array,
) -> tuple[Array, ...]:
    """Put back into `filled` the flagged values that are scene, in pixels whose noise has this variance.

    Returns the pixels' coefficients, their roughness, what they have `_lost`, the faults and those values.
    """
    xp, bands = namespace(spectra), spectra.shape[1]
    coefficients, count = subspace.project(filled), band_count(flags)
    # What neighbours continue, or what takes more bands than independent faults would, is scene.
    doubtful = count > mixture.most_in_a_pixel
    # Nor is there evidence in a pixel that has no bands to spare, or is not otherwise ordinary.
    doubtful |= (
        bands - subspace.rank - count - (0 if holes is None else band_count(holes)) < c.SPARE_WITNESSES
    )
    power = band_matmul(discrepancy**2, mixture.core[:, None] ** -2)[:, 0]
    doubtful |= power > c.ORDINARY_PIXEL * bands * level
    doubtful |= subspace.distance(coefficients)[:, 0] > c.RARE_DISTANCE * subspace.signal.size
    (rare,) = update_rows(
        count > c.WIDEST_IMPULSE,
        lambda rare, flags: (rare | mixture.improbable_runs(flags),),
        (flags & doubtful[:, None],),
        flags,
    )

    def put_back(
        rare: Array, filled: Array, _: Array, __: Array, spectra: Array, holes: Array | None, solid: Array
    ) -> tuple[Array, ...]:
        rare = solid | (rare & ~_spikes(spectra if holes is None else xp.where(holes, filled, spectra)))
        assign(filled, spectra, where=rare)
        coefficients = subspace.project(filled)
        return rare, filled, coefficients, subspace.discrepancy(filled, coefficients)

    state = (rare, filled, coefficients, discrepancy)
    rare, _, coefficients, discrepancy = update_rows(
        band_any(rare | solid), put_back, state, spectra, holes, solid
    )
    flags = flags & ~rare
    return coefficients, roughness(discrepancy), _lost(subspace, any_of(flags, holes)), flags, rare


def _spikes(spectra: Array) -> Array:
    """The one or two wild values of a pixel that tower over the bands beside them, whatever its material."""
    xp, size = namespace(spectra), abs(spectra)
    framed = xp.concat([0 * size[:, :2], size, 0 * size[:, :2]], axis=1)
    beside = xp.maximum(
        xp.minimum(framed[:, 1:-3], framed[:, 3:-1]), xp.maximum(framed[:, :-4], framed[:, 4:])
    )
    spikes = wild(spectra) & (size > c.WILD * beside)
    return spikes & (band_count(spikes)[:, None] <= c.WIDEST_IMPULSE)


def _lost(subspace: Subspace, unknown: Array) -> Array:
    """(pixels, 2): the unknown values' share of the information on the coefficients, and of the bands."""
    xp, leverage = namespace(unknown), subspace.leverage
    shares = np.stack([leverage / leverage.sum(), np.full(leverage.size, 1 / leverage.size)], axis=1)
    return band_matmul(xp.astype(unknown, xp.float32), shares)


def _solid(flags: Array, places: np.ndarray, shape: tuple[int, int], mixture: FaultMixture) -> Array:
    """The flags of the pixels at `places` that fill a 3 × 3 block in one band, beyond chance."""
    xp, slots = namespace(flags), np.full((shape[0] + 2, shape[1] + 2), -1)
    row, col = np.divmod(places, shape[1])
    slots[row, col] = np.arange(places.size)
    block = np.stack([slots[row + i, col + j] for i, j in np.ndindex(3, 3)])
    corners = np.flatnonzero((block >= 0).all(axis=0))
    if not corners.size:
        return xp.zeros_like(flags)
    strays = asarray_like(flags, mixture.rate**9 < c.CHANCE / 10)
    for members in block[:, corners]:
        strays = strays & xp.take(flags, asarray_like(flags, members), axis=0)
    found = xp.zeros_like(flags)
    for members in block[:, corners]:
        put_rows(found, members, strays | xp.take(found, asarray_like(flags, members), axis=0))
    return found
