"""Tell the strays that are scene, such as a rare material, from those that are faults."""

import numpy as np

from clearcube.engine.arrays import Array, any_of, asarray_like, assign, band_matmul, bounded, namespace
from clearcube.engine.reductions import band_any, band_count
from clearcube.engine.scatter import update_rows
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.faults import FaultMixture, wild
from clearcube.methods.auto.gaps import lost_shares
from clearcube.methods.auto.pixel_noise import roughness
from clearcube.methods.auto.subspace import Subspace


def settle(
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

    Returns the pixels' coefficients, their roughness, what they have lost, the faults and those values.
    """
    xp, bands = namespace(spectra), spectra.shape[1]
    coefficients, count = subspace.project(filled), band_count(flags)
    # What neighbours continue, or what takes more bands than independent faults would, is scene.
    doubtful = count > mixture.most_in_a_pixel
    # Nor is there evidence in a pixel that has no bands to spare, or is not otherwise ordinary.
    doubtful |= (
        bands - subspace.rank - count - (0 if holes is None else band_count(holes)) < c.SPARE_WITNESSES
    )
    power = band_matmul(discrepancy**2, mixture.core[:, None] ** -2)[:, 0] / bands
    rarity = subspace.distance(coefficients)[:, 0] / subspace.signal.size
    # The model's own error grows with both.
    misfit = xp.where(doubtful, xp.inf, xp.sqrt(bounded(xp.maximum(power, rarity), 1.0)))[:, None]
    doubtful |= (power > c.ORDINARY_PIXEL * level) | (rarity > c.RARE_DISTANCE)
    unit = asarray_like(spectra, mixture.core * subspace.unpredictable)
    (rare,) = update_rows(
        count > c.WIDEST_IMPULSE,
        lambda rare, flags: (rare | mixture.improbable_runs(flags),),
        (flags & doubtful[:, None],),
        flags,
    )

    def put_back(
        rare: Array,
        filled: Array,
        _: Array,
        __: Array,
        spectra: Array,
        holes: Array | None,
        solid: Array,
        misfit: Array,
    ) -> tuple[Array, ...]:
        spectra = spectra if holes is None else xp.where(holes, filled, spectra)
        rare = solid | (rare & ~_spikes(spectra, abs(spectra - filled), misfit * unit))
        assign(filled, spectra, where=rare)
        coefficients = subspace.project(filled)
        return rare, filled, coefficients, subspace.discrepancy(filled, coefficients)

    state = (rare, filled, coefficients, discrepancy)
    rare, _, coefficients, discrepancy = update_rows(
        band_any(rare | solid), put_back, state, spectra, holes, solid, misfit
    )
    flags = flags & ~rare
    return coefficients, roughness(discrepancy), lost_shares(subspace, any_of(flags, holes)), flags, rare


def _spikes(spectra: Array, strays: Array, error: Array) -> Array:
    """The faults that show in any material: a wild value or two, and strays beyond the model's `error`."""
    few = _towering(abs(spectra)) & wild(spectra)
    few &= band_count(few)[:, None] <= c.WIDEST_IMPULSE
    return few | (_towering(strays) & (strays > c.SPIKE * error) & _stands_out(spectra, strays))


def _towering(size: Array) -> Array:
    """The values that tower over the bands beside them, alone or in a pair."""
    xp = namespace(size)
    framed = xp.concat([0 * size[:, :2], size, 0 * size[:, :2]], axis=1)
    before, after = framed[:, 1:-3], framed[:, 3:-1]
    ends = xp.maximum(xp.minimum(before, framed[:, :-4]), xp.minimum(after, framed[:, 4:]))
    return size > c.WILD * xp.maximum(xp.minimum(before, after), ends)


def _stands_out(spectra: Array, strays: Array) -> Array:
    """The strays that show as a step in the measured spectrum. What the model gets wrong leaves none."""
    xp, bands = namespace(spectra), spectra.shape[1]
    edge = xp.zeros_like(spectra[:, :1])
    steps = xp.concat([edge, abs(spectra[:, 1:] - spectra[:, :-1]), edge], axis=1)
    limit = band_matmul(steps, np.full((bands + 1, 1), c.SPIKE_STEPS / bands))
    return xp.minimum(strays, xp.maximum(steps[:, 1:], steps[:, :-1])) > limit
