"""The model of a scene in which no noise can be told from signal: it changes nothing."""

import math
from dataclasses import dataclass

import numpy as np

from clearcube.engine.contract import Finding, Model, Restored, Strip, Wanted


@dataclass(frozen=True, kw_only=True)
class Unchanged(Model):
    """Gives every strip back as it is."""

    @classmethod
    def of(cls, bands: int, *kinds: str) -> Unchanged:
        findings = tuple(map(Finding, kinds))
        return cls(noise=np.zeros(bands), rank=bands, iterations=0, converged=True, findings=findings)

    def apply(self, strip: Strip, wanted: Wanted) -> Restored:
        # Noise that cannot be told from the scene is unknown, not zero.
        unknown = strip.values * math.nan if wanted.uncertainty else None
        components = strip.values if wanted.components and not self.rank else None
        return Restored(strip.values, uncertainty=unknown, components=components)

    def density(self, residual: np.ndarray, band: int) -> np.ndarray:
        return np.zeros_like(residual)

    def survey(self, strip: Strip) -> int:
        return 0

    def adapted(self, statistics: int) -> Unchanged:
        return self
