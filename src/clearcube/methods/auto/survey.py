"""What every row of a large scene adds to the model: its columns' sums, and any rare materials."""

from typing import NamedTuple

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, band_matmul, namespace, to_host
from clearcube.linalg.rank import noise_edge
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.check import NoiseCheck
from clearcube.methods.auto.faults import FaultMixture
from clearcube.methods.auto.repair import project
from clearcube.methods.auto.scatter import take_pixels
from clearcube.methods.auto.stripes.profile import Profile
from clearcube.methods.auto.subspace import Subspace


class Survey(NamedTuple):
    """Surveys add over strips."""

    rows: int
    profile: Profile
    pixels: float
    squares: np.ndarray | float
    """(bands, bands): of the residuals of so many pixels that the model does not explain."""


def unexplained(
    subspace: Subspace,
    mixture: FaultMixture,
    check: NoiseCheck,
    values: Array,
    gaps: Array | None,
    start: int,
) -> tuple[float, np.ndarray | float]:
    """The count and the squares, from a lattice of pixels that takes some of every row and every column."""
    xp, (rows, cols, _) = namespace(values), values.shape
    step = min(c.SURVEY_STEP, max(cols // c.SURVEY_STEP, 1))
    row = np.arange(rows)[:, None]
    lattice = row * cols + (np.arange(0, cols, step) + 3 * (start + row)) % cols
    centred = take_pixels(values, lattice) - asarray_like(values, subspace.mean)
    seen = project(subspace, mixture, centred, None if gaps is None else take_pixels(gaps, lattice))
    residual = seen.spectra - band_matmul(seen.coefficients, subspace.synthesis)
    evidence = check.evidence(residual, xp.ones_like(seen.known))
    # Noise that is only loud is as large between adjacent bands as it is summed over them.
    smooth = xp.vecdot(evidence, evidence) > float(check.power[0]) * xp.maximum(seen.roughness / 4, 1.0)
    pixels = np.flatnonzero(to_host(smooth))
    if not pixels.size:
        return 0.0, 0.0
    rare = to_host(take_pixels(residual, pixels)).astype(np.float64)
    return float(pixels.size), rare.T @ rare


def rare_directions(subspace: Subspace, survey: Survey) -> np.ndarray:
    """(bands, count): the spectra that stand above the noise among the unexplained pixels."""
    bands = subspace.mean.size
    if survey.pixels < c.FEWEST_RARE:
        return np.zeros((bands, 0))
    noise, values, filters = subspace.noise.whiten(np.asarray(survey.squares) / survey.pixels)
    count = np.count_nonzero(values > c.ROUGHEST_PIXEL * noise_edge(survey.pixels, bands))
    return noise.covariance @ filters[:, : min(count, (bands - subspace.signal.size) // 2)]
