"""What every row of a large scene adds to the model: its columns' sums, and any rare materials."""

from typing import NamedTuple

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, band_matmul, namespace, to_host
from clearcube.engine.contract import Strip
from clearcube.engine.scatter import take_pixels
from clearcube.engine.threads import by_blocks
from clearcube.linalg.rank import noise_edge
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.check import NoiseCheck
from clearcube.methods.auto.faults import FaultMixture
from clearcube.methods.auto.repair import project
from clearcube.methods.auto.stripes.estimate import LineResponse
from clearcube.methods.auto.stripes.profile import Profile
from clearcube.methods.auto.subspace import Subspace


class Survey(NamedTuple):
    """Surveys add over strips."""

    rows: int
    profile: Profile
    pixels: float
    squares: np.ndarray | float
    """(bands, bands): of the residuals of so many pixels that the model does not explain."""


def summed_share(scene_rows: int, striped: bool) -> float:
    """Of a scene's rows, those that the columns' sums take."""
    fewest, usual, most = c.SURVEYED_ROWS
    return (min(max(scene_rows // 2, usual), most) if striped else fewest) / scene_rows


def row_step(rows: int, summed: float) -> int:
    """One row in so many is enough for the sums, to show dead columns, and for the lattice."""
    return max(min(int(1 / summed), rows // c.DEAD_LENGTH, c.SURVEY_STEP // 2), 1)


def unexplained(
    subspace: Subspace, mixture: FaultMixture, check: NoiseCheck, strip: Strip
) -> tuple[float, np.ndarray | float]:
    """The count and the squares, from a lattice of pixels that takes some of every row and column."""
    values, gaps = strip.values, strip.missing
    xp, (rows, cols, _) = namespace(values), values.shape
    step = max(min(c.SURVEY_STEP, cols // c.SURVEY_STEP) // strip.step, 1)
    row = np.arange(rows)[:, None]
    lattice = row * cols + (np.arange(0, cols, step) + 3 * (strip.start + row)) % cols
    centred = take_pixels(values, lattice)
    centred -= asarray_like(values, subspace.mean)

    filters = check.filters - subspace.analysis @ (subspace.synthesis @ check.filters)

    def energy(spectra: Array) -> tuple[Array]:
        evidence = band_matmul(spectra, filters)
        return (xp.vecdot(evidence, evidence) / float(check.power[0]),)

    pixels = np.flatnonzero(to_host(by_blocks(energy, centred)[0] > 1))[:, None]
    if not pixels.size:
        return 0.0, 0.0
    holes = None if gaps is None else take_pixels(gaps, lattice.ravel()[pixels])
    seen = project(subspace, mixture, take_pixels(centred, pixels), holes)
    residual = seen.spectra - band_matmul(seen.coefficients, subspace.synthesis)
    # Noise that is only loud is as large between adjacent bands as it is summed over them.
    smooth = energy(seen.spectra)[0] > xp.maximum(seen.roughness / 4, 1.0)
    rare = to_host(xp.where(smooth[..., None], residual, 0.0))[:, 0].astype(np.float64)
    rare = rare[rare.any(axis=1)]
    return float(len(rare)), rare.T @ rare


def rare_directions(subspace: Subspace, survey: Survey, columns: LineResponse | None) -> np.ndarray:
    """(bands, count): the spectra that stand above the noise among the unexplained pixels."""
    bands = subspace.mean.size
    if survey.pixels < c.FEWEST_RARE:
        return np.zeros((bands, 0))
    noise, values, filters = subspace.noise.whiten(np.asarray(survey.squares) / survey.pixels)
    # The survey came before the stripes were known, and saw them too.
    striped = 0 if columns is None else np.max((columns.offset @ filters) ** 2, axis=0)
    rare = np.flatnonzero(values > c.ROUGHEST_PIXEL * noise_edge(survey.pixels, bands) + striped)
    return noise.covariance @ filters[:, rare[: (bands - subspace.signal.size) // 2]]
