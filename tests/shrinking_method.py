"""A method with known arithmetic that heeds every wish, for the tests of what lies around the methods."""

from dataclasses import dataclass, replace

import numpy as np

from clearcube import methods
from clearcube.engine.arrays import namespace
from clearcube.engine.contract import Method, Restored
from clearcube.methods.unchanged import Unchanged


@dataclass(frozen=True, kw_only=True)
class Shrinking(Unchanged):
    """Moves each value towards the one above it, and calls its own size its uncertainty."""

    surveyed_rows: int = 0
    asked = []  # noqa: RUF012

    def apply(self, strip, wanted):
        self.asked.append(wanted)
        xp, values = namespace(strip.values), strip.values
        above = xp.concat([values[:1, ...], values[:-1, ...]])
        return Restored(
            values + ("denoise" in wanted.steps) * wanted.strength * (above - values) / 2,
            uncertainty=xp.abs(values) if wanted.uncertainty else None,
            components=values[:, :, :2] if wanted.components else None,
        )

    def survey(self, strip):
        return strip.values.shape[0]

    def adapted(self, statistics):
        return replace(self, surveyed_rows=statistics)


def use_shrinking_method(monkeypatch):
    """Returns the list that collects each `Wanted`."""

    def fit(sample, request):
        noise = np.full(sample.values.shape[2], 0.1) if request.noise is None else request.noise
        return Shrinking(noise=noise, rank=2, iterations=1, converged=True, halo=2)

    method = Method(fit, options=("keep", "noise", "steps", "strength"), halo=1)
    monkeypatch.setattr(methods, "by_name", lambda _: method)
    monkeypatch.setattr(Shrinking, "asked", [])
    return Shrinking.asked
