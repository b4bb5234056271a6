"""Find the values of a pixel that stray from what its other bands predict, and impute them."""

from functools import partial

import numpy as np

from clearcube.engine.arrays import Array, any_of, asarray_like, band_matmul, bounded, masked, namespace
from clearcube.engine.reductions import band_any, band_count, band_max
from clearcube.engine.scatter import update_rows
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.faults import FaultMixture, wild
from clearcube.methods.auto.gaps import impute, refine
from clearcube.methods.auto.subspace import Subspace

type State = tuple[Array, ...]
"""(pixels, bands): the spectra as they are imputed, their discrepancies, and which values are unknown."""


def find_faults(
    subspace: Subspace, mixture: FaultMixture, spectra: Array, gaps: Array | None
) -> tuple[Array, Array, Array]:
    """The faults of (pixels, bands) centred spectra, the spectra with these and the gaps imputed, and the
    discrepancies that are left."""
    search = _Search(subspace, mixture, spectra)
    # Gaps that were filled from a wild value are wild too, and would hide it.
    unknown = wild(spectra) if gaps is None else wild(masked(spectra, ~gaps)) | gaps
    filled, discrepancy = impute(subspace, spectra, unknown)
    if subspace.noise.lags.size:
        # Two faults in nearby bands echo loudest in a third. The plain residual shows the true ones.
        unknown |= _plain_strays(subspace, filled) & (abs(discrepancy) * search.per_limit > 1)
        filled, discrepancy = refine(subspace, c.GAP_STEPS, filled, discrepancy, unknown)
    filled, discrepancy, unknown = search.pursue(c.PURSUIT_ROUNDS, filled, discrepancy, unknown)
    filled, discrepancy, unknown = search.judge(c.JUDGING_ROUNDS, filled, discrepancy, unknown, spectra, gaps)
    return unknown if gaps is None else unknown & ~gaps, filled, discrepancy


class _Search:
    """The rounds of the search. Each hands the next only the pixels that it changed."""

    def __init__(self, subspace: Subspace, mixture: FaultMixture, like: Array) -> None:
        self.subspace, self.mixture, self.xp = subspace, mixture, namespace(like)
        self.unit = asarray_like(like, subspace.unpredictable)
        self.per_core = asarray_like(like, 1 / mixture.core)
        self.per_limit = asarray_like(like, 1 / (mixture.core * mixture.limit))

    def pursue(self, rounds: int, filled: Array, discrepancy: Array, unknown: Array) -> State:
        """Add flags. Faults not yet found leak into every band, so the worst go first."""
        if not rounds:
            return filled, discrepancy, unknown
        excess = (discrepancy * self.per_limit) ** 2
        if self.mixture.slope.any():
            excess /= self.mixture.variance(filled - discrepancy * self.unit)

        def take(filled: Array, discrepancy: Array, unknown: Array, excess: Array, worst: Array) -> State:
            least = self.xp.minimum(self._loudness(discrepancy, unknown), c.WORST_FIRST**2 * worst)
            unknown |= self._beyond(excess, least, discrepancy, unknown)
            filled, discrepancy = refine(self.subspace, c.GAP_STEPS, filled, discrepancy, unknown)
            return self.pursue(rounds - 1, filled, discrepancy, unknown)

        worst = band_max(excess)
        return update_rows(worst > 1, take, (filled, discrepancy, unknown), excess, worst)

    def judge(
        self,
        rounds: int,
        filled: Array,
        discrepancy: Array,
        before: Array,
        spectra: Array,
        gaps: Array | None,
    ) -> State:
        """Flag anew, against each pixel's own noise. That takes back the flags of echoes."""
        if not rounds:
            return filled, discrepancy, before
        prediction = filled - discrepancy * self.unit
        excess = ((spectra - prediction) * (self.per_limit / self.unit)) ** 2
        if self.mixture.slope.any():
            excess /= self.mixture.variance(prediction)
        (excess,) = update_rows(band_count(before) > 1, self._discounted, (excess,), before)
        unknown = any_of(self._beyond(excess, self._loudness(discrepancy, before), discrepancy, before), gaps)
        again = partial(self._refill, rounds - 1)
        changed = band_any(unknown != before)
        return update_rows(changed, again, (filled, discrepancy, unknown), prediction, spectra, gaps)

    def _discounted(self, excess: Array, unknown: Array) -> tuple[Array]:
        """Values that are unknown together are predicted less well, and would confirm each other."""
        lost = band_matmul(self.xp.astype(unknown, excess.dtype), self.subspace.reliance)
        return (excess * bounded(1 - masked(lost, unknown), c.LEAST_WITNESSED),)

    def _refill(
        self,
        rounds: int,
        _: Array,
        __: Array,
        unknown: Array,
        prediction: Array,
        spectra: Array,
        gaps: Array | None,
    ) -> State:
        filled = masked(spectra, ~unknown) + masked(prediction, unknown)
        filled, discrepancy = refine(
            self.subspace, c.GAP_STEPS, filled, self.subspace.discrepancy(filled), unknown
        )
        return self.judge(rounds, filled, discrepancy, unknown, spectra, gaps)

    def _loudness(self, discrepancy: Array, unknown: Array) -> Array:
        """Each pixel's mean squared discrepancy, in units of the usual."""
        sizes = discrepancy * self.per_core
        return self.xp.vecdot(sizes, sizes) / bounded(sizes.shape[1] - band_count(unknown), 1.0)

    def _beyond(self, excess: Array, least: Array, discrepancy: Array, unknown: Array) -> Array:
        found = excess > bounded(least, 1.0)[:, None]
        if self.subspace.noise.lags.size:
            # Flagged together, a fault's echoes would confirm each other.
            found &= unknown | _peaks(abs(discrepancy), c.ECHO_BANDS)
        return found


def _plain_strays(subspace: Subspace, spectra: Array) -> Array:
    """The values beyond the reach of their pixel's noise, were its bands independent."""
    analysis = subspace.plain_analysis * subspace.gain
    fit = band_matmul(band_matmul(spectra, analysis), subspace.synthesis)
    sizes, bands = abs(spectra - fit) / asarray_like(spectra, subspace.noise.sigma), spectra.shape[1]
    level = band_matmul(sizes, np.full((bands, 1), (np.pi / 2) ** 0.5 / bands))
    # A band that has much say in the fit shows only part of its fault, and its neighbours show the rest.
    shown = np.sqrt(np.maximum(1 - np.vecdot(analysis, subspace.synthesis.T), 1e-3))
    return sizes > bounded(level, 1.0) * asarray_like(sizes, c.CORE_REACH * shown)


def _peaks(sizes: Array, reach: int) -> Array:
    """The values that no band within `reach` exceeds."""
    peaks = sizes >= 0
    for shift in range(1, reach + 1):
        rising = sizes[:, shift:] > sizes[:, :-shift]
        peaks[:, shift:] &= rising
        peaks[:, :-shift] &= ~rising
    return peaks
