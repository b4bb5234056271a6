"""What a fit found in a scene, over all its detectors."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clearcube.engine.contract import Model
from clearcube.execution.plan import Plan


@dataclass(frozen=True, eq=False, kw_only=True)
class Fitted:
    """The noise and the rank that were found. Bands are counted from 0."""

    plans: Sequence[Plan] = field(repr=False)
    """One for each detector, in the order of their bands."""

    @property
    def method(self) -> str:
        """The name of the method that ran."""
        return self.plans[0].settings.method

    @property
    def noise(self) -> np.ndarray:
        """Each band's noise, as a standard deviation in the input's units; 0 where one passed through."""
        return np.concatenate([plan.noise for plan in self.plans])

    @property
    def rank(self) -> int:
        """The rank of the fitted scene, summed over its detectors."""
        return sum(int(plan.model.rank) for plan in self.plans)

    @property
    def converged(self) -> bool:
        """Whether the fit settled before `max_iter`."""
        return all(plan.model.converged for plan in self.plans)

    @property
    def rebuilt_bands(self) -> tuple[int, ...]:
        """Bands that held more noise than scene, so that their result comes mostly from other bands."""
        return tuple(first + band for first, plan in self._placed() for band in plan.rebuilt_bands)

    @property
    def unchanged_bands(self) -> tuple[int, ...]:
        """Bands that passed through: constant, wholly missing or marked bad."""
        return tuple(first + band for first, plan in self._placed() for band in plan.unchanged_bands)

    @property
    def noisiest_band(self) -> int:
        """The band with the most noise for its contrast."""
        shares = np.zeros(self.noise.size)
        for first, plan in self._placed():
            shares[first + plan.units.bands] = plan.model.noise**2 / np.maximum(plan.variance, 1e-12)
        return int(shares.argmax())

    @property
    def findings(self) -> tuple[str, ...]:
        """Short phrases on the kinds of noise that were found."""
        return tuple(dict.fromkeys(phrase for plan in self.plans for phrase in plan.model.findings))

    @property
    def plan(self) -> Plan:
        """The fitted plan of a scene with one detector."""
        if len(self.plans) > 1:
            raise ValueError(f"the scene's {len(self.plans)} detectors were fitted separately: see `plans`")
        return self.plans[0]

    @property
    def model(self) -> Model:
        """The method's fitted model, in standard units."""
        return self.plan.model

    @property
    def mixture(self) -> Any:
        """The noise mixture of `mgmm`, `ggmm` or `mog`, in the input's units over the denoised bands."""
        in_units = getattr(self.model, "mixture_in", None)
        return in_units(self.plan.units.scale) if in_units else None

    def facts(self) -> dict[str, str]:
        """What was found, in words."""
        levels = np.delete(self.noise, self.unchanged_bands)
        low, middle, high = np.percentile(levels, [0, 50, 100]) if levels.size else (0, 0, 0)
        settled = "" if self.converged else ", not converged: a larger max_iter (--max-iter) may help"
        facts = {
            "method": f"{self.method}, rank {self.rank}{settled}",
            "noise": f"{middle:.4g} in the median band, from {low:.4g} to {high:.4g}" if high else "none",
            "found": "; ".join(self.findings),
            "bands mostly rebuilt": band_ranges(self.rebuilt_bands),
            "bands passed through": band_ranges(self.unchanged_bands),
        }
        return {name: fact for name, fact in facts.items() if fact}

    def density(self, residual: np.ndarray, band: int) -> np.ndarray:
        """The fitted probability density of one band's noise, at `residual` in the input's units."""
        if band not in range(self.noise.size) or band in self.unchanged_bands:
            raise ValueError(f"band {band} was not denoised, so it has no fitted density")
        first, plan = next(placed for placed in reversed(self._placed()) if placed[0] <= band)
        return plan.density(residual, band - first)

    def _placed(self) -> list[tuple[int, Plan]]:
        """Each plan after the index of its first band."""
        firsts = np.cumsum([0, *(plan.shape[2] for plan in self.plans[:-1])])
        return list(zip(firsts.tolist(), self.plans, strict=True))


def band_ranges(bands: Sequence[int]) -> str:
    """Sorted band indices in short, such as '0-3, 107'."""
    runs = np.split(np.asarray(bands), np.flatnonzero(np.diff(bands) > 1) + 1)
    return ", ".join(f"{run[0]}-{run[-1]}" if run.size > 1 else f"{run[0]}" for run in runs if run.size)


def size_in_words(shape: Sequence[int]) -> str:
    """Such as '1 row, 640 columns, 224 bands'."""
    sides = zip(shape, ("row", "column", "band"), strict=True)
    return ", ".join(f"{length} {name}{'' if length == 1 else 's'}" for length, name in sides)
