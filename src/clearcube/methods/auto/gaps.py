"""Give unknown values their conditional mean, from the other bands of their pixel."""

from functools import partial

from clearcube.engine.arrays import Array, asarray_like, bounded, masked, namespace
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.scatter import update_rows
from clearcube.methods.auto.subspace import Subspace


def impute(
    subspace: Subspace, spectra: Array, unknown: Array, steps: int = c.GAP_STEPS
) -> tuple[Array, Array]:
    """A copy of (pixels, bands) centred `spectra` with the unknown values filled, and its discrepancies."""
    filled = masked(spectra, ~unknown)
    return refine(subspace, steps, filled, subspace.discrepancy(filled), unknown)


def refine(
    subspace: Subspace, steps: int, filled: Array, discrepancy: Array, unknown: Array
) -> tuple[Array, Array]:
    """The same in place, from a first guess: conjugate gradients on the precision of the unknown values."""
    xp, unit = namespace(filled), asarray_like(filled, subspace.unpredictable)

    def descend(
        steps: int,
        filled: Array,
        discrepancy: Array,
        gradient: Array,
        left: Array,
        unknown: Array,
        direction: Array | None,
        before: Array | None,
    ) -> tuple[Array, Array]:
        if direction is None:
            direction = gradient
        else:
            direction *= left / before
            direction += gradient
        move = direction * unit
        image = subspace.discrepancy(move)
        # Where rounding has left no curvature, the known values say nothing more.
        curvature = xp.vecdot(direction, image)[:, None]
        sound = curvature > 1e-5 * xp.vecdot(direction, direction)[:, None]
        length = xp.where(sound, left, 0.0) / bounded(curvature, 1e-20)
        move *= length
        image *= length
        filled -= move
        discrepancy -= image
        return unsettled(steps - 1, filled, discrepancy, unknown, direction, xp.where(sound, left, xp.inf))

    def unsettled(
        steps: int, filled: Array, discrepancy: Array, unknown: Array, *last: Array | None
    ) -> tuple[Array, Array]:
        if not steps:
            return filled, discrepancy
        gradient = masked(discrepancy, unknown)
        left = xp.vecdot(gradient, gradient)[:, None]
        going = left[:, 0] > c.IMPUTE_TOLERANCE
        return update_rows(
            going, partial(descend, steps), (filled, discrepancy), gradient, left, unknown, *last
        )

    return unsettled(steps, filled, discrepancy, unknown, None, None)
