"""What the models of a cube and of a picture have in common."""

from dataclasses import dataclass, replace

import numpy as np

from clearcube.engine.arrays import Array, band_matmul, namespace
from clearcube.engine.contract import Model, Request, Restored
from clearcube.engine.units import Units
from clearcube.methods.auto.guard import guard
from clearcube.methods.auto.noise.bands import BandMixture
from clearcube.methods.auto.noise.saturation import Peaks
from clearcube.methods.auto.screen import Screened, Sensor
from clearcube.methods.auto.settle import Settled, largest
from clearcube.methods.auto.subspace import Subspace


@dataclass(frozen=True)
class Wishes:
    """What the user asked for."""

    rank: int | None
    keep: tuple[np.ndarray, np.ndarray] | None
    """The two factors of the projection that gives the residual back along the kept spectra."""

    @classmethod
    def of(cls, request: Request, subspace: Subspace, covariance: np.ndarray) -> "Wishes":
        if request.keep is None:
            return cls(request.rank, None)
        # Each spectrum and its matched filter against the scene are to see no change. What is given back
        # lies along the spectrum and along the part of it that the denoiser would have dropped.
        spectra = subspace.whitener @ request.keep.T
        spectra /= np.linalg.norm(spectra, axis=0) + 1e-300
        filters = np.linalg.solve(subspace.whiten(covariance) + 1e-6 * np.eye(len(spectra)), spectra)
        dropped = spectra - subspace.directions * subspace.gains @ (subspace.directions.T @ spectra)
        seen, given = np.hstack([spectra, filters]), np.hstack([spectra, dropped])
        seen = seen @ np.linalg.pinv(given.T @ seen, rcond=1e-3)
        return cls(request.rank, (subspace.whitener.T @ seen, (subspace.colour @ given).T))


@dataclass(frozen=True, kw_only=True)
class AutoModel(Model):
    """The fit of the default method, in standard units."""

    subspace: Subspace
    band_mixture: BandMixture
    sensor: Sensor
    units: Units
    wishes: Wishes

    def density(self, residual: np.ndarray, band: int) -> np.ndarray:
        return self.band_mixture.density(residual, band)

    def sensor_with(self, peaks: Peaks) -> Sensor:
        """The sensor with the ceilings that the whole scene shows."""
        return replace(self.sensor, ceiling=peaks.ceiling(self.units))

    def finish(self, screened: Screened, state: Settled, coefficients: Array, subspace: Subspace) -> Restored:
        """From denoised coefficient images to the result."""
        dropped, rank = None, self.wishes.rank
        if rank is not None and rank < coefficients.shape[2]:
            # Faults are judged with every direction, however few the user wants.
            dropped = band_matmul(coefficients[:, :, rank:], subspace.basis[:, rank:].T)
        restored = guard(screened, state, coefficients, subspace, self.band_mixture, self.wishes.keep)
        restored = _without_runaways(restored, screened.values)
        return restored if dropped is None else replace(restored, values=restored.values - dropped)


def _without_runaways(restored: Restored, values: Array) -> Restored:
    """Pixels whose estimate lies far outside all that was measured keep their measured values.

    That happens where too few of a pixel's values are left to fix its coefficients.
    """
    xp = namespace(values)
    limit = 2 * largest(values) + 1
    if largest(restored.values) <= limit:
        return restored
    runaway = ~xp.all(xp.abs(restored.values) <= limit, axis=2, keepdims=True)
    replaced = None if restored.replaced is None else restored.replaced & ~runaway
    return replace(restored, values=xp.where(runaway, values, restored.values), replaced=replaced)


def common_findings(screened: Screened, mixture: BandMixture) -> list[str]:
    """Phrases for the user on faults that cubes and pictures both have."""
    seen = {
        "dead lines": screened.has_dead_lines,
        "stuck values": bool(screened.sensor.stuck.size),
        "impulses or heavy tails": mixture.has_outliers,
    }
    return [phrase for phrase, found in seen.items() if found]
