"""What a fit found in a scene, over all its detectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clearcube.engine.arrays import namespace
from clearcube.engine.contract import Model
from clearcube.engine.missing import MissingRule
from clearcube.execution.plan import Plan
from clearcube.execution.scene import Scene
from clearcube.inputs.wavelengths import unit_symbol

# More runs of bands than this are given by their count and their ends.
MOST_RUNS = 3
# A finding is large where it has this share of its largest size.
LARGE_SHARE = 0.5


@dataclass(frozen=True, eq=False, kw_only=True)
class Fitted:
    """The noise and the rank that were found. Bands are counted from 0."""

    plans: Sequence[Plan] = field(repr=False)
    """One for each detector, in the order of their bands."""
    wavelengths: np.ndarray | None = field(default=None, repr=False)
    wavelength_units: str | None = field(default=None, repr=False)
    value_units: str = field(default="", repr=False)
    """"DN" for a scene of integers."""

    @property
    def method(self) -> str:
        """The name of the method that ran."""
        return self.plans[0].settings.method

    @property
    def noise(self) -> np.ndarray:
        """Each band's noise, as a standard deviation in the input's units; 0 where one passed through."""
        return np.concatenate([plan.noise for plan in self.plans])

    @property
    def error(self) -> np.ndarray:
        """The root mean square error that the model expects in each denoised band, in the input's units."""
        return self.by_band(lambda plan: plan.model.error * plan.units.scale)

    @property
    def noise_and_stripes(self) -> np.ndarray:
        """`noise` together with every finding that has a size."""
        return np.hypot.reduce([self.noise, *(np.nan_to_num(sizes) for sizes in self.finding_sizes.values())])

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
        """Bands that passed through: constant, wholly missing, marked bad, or among `label_bands`."""
        return tuple(first + band for first, plan in self._placed() for band in plan.unchanged_bands)

    @property
    def label_bands(self) -> tuple[int, ...]:
        """Bands that passed through because they hold flags or classes."""
        return tuple(first + band for first, plan in self._placed() for band in plan.units.labels)

    @property
    def fill(self) -> tuple[float, ...]:
        """Values that were found to be fill, though nothing declared them. They came back as they were."""
        return tuple(sorted({level for plan in self.plans for level in plan.units.missing.fill}))

    @property
    def missing_rule(self) -> MissingRule:
        """What counted as missing in any detector."""
        border = any(plan.units.missing.zero_border for plan in self.plans)
        return MissingRule(self.plans[0].settings.nodata, self.fill, border)

    @property
    def noisiest_band(self) -> int:
        """The band with the most noise for its contrast."""
        return int(self.by_band(lambda plan: plan.model.noise**2 / np.maximum(plan.variance, 1e-12)).argmax())

    @property
    def findings(self) -> tuple[str, ...]:
        """Short phrases on the kinds of noise that were found."""
        return tuple(self.finding_sizes)

    @property
    def finding_sizes(self) -> dict[str, np.ndarray]:
        """Each finding's size in each band, in the input's units: NaN where it is absent, 0 if unmeasured."""
        sizes: dict[str, np.ndarray] = {}
        for first, plan in self._placed():
            for found in plan.model.findings:
                own = list(found.bands) or slice(None)
                by_band = sizes.setdefault(found.kind, np.full(self.noise.size, np.nan))
                bands = first + plan.units.bands[own]
                size = 0 if found.size is None else found.size * plan.units.scale[own]
                by_band[bands] = np.hypot(np.nan_to_num(by_band[bands]), size)
                by_band[[first + band for band in plan.absent]] = np.nan
        return sizes

    @property
    def findings_in_words(self) -> tuple[str, ...]:
        """`findings` with their sizes and bands, such as 'stripes of 20 DN from 1970 to 2500 nm'."""
        return tuple(f"{kind} {self._extent(sizes)}".strip() for kind, sizes in self.finding_sizes.items())

    def _extent(self, sizes: np.ndarray) -> str:
        """How large a finding gets and where it is large, then its median size in its other bands."""
        bands = np.flatnonzero(~np.isnan(sizes))
        if not sizes[bands].any():
            everywhere = bands.size + len(self.unchanged_bands) == sizes.size
            return "" if everywhere else self.bands_in_words(bands)
        largest = sizes[bands].max()
        large = np.flatnonzero(sizes >= LARGE_SHARE * largest)
        bound = "" if self._amount(sizes[large].min()) == self._amount(largest) else "up to "
        words = f"of {bound}{self._amount(largest)} {self.bands_in_words(large)}"
        if (others := sizes[(sizes > 0) & (sizes < LARGE_SHARE * largest)]).size:
            count = f"{others.size} other band{'s' if others.size > 1 else ''}"
            words += f", and about {self._amount(np.median(others))} in {count}"
        return words

    def _amount(self, size: float) -> str:
        return f"{float(f'{size:.2g}'):g} {self.value_units}".strip()

    @property
    def wavelength_symbol(self) -> str:
        """The unit of `wavelengths`, in short."""
        return unit_symbol(self.wavelength_units)

    def bands_in_words(self, bands: Any) -> str:
        """Where sorted `bands` lie, such as 'from 1970 to 2500 nm' or 'in bands 3 to 9'."""
        denoised = np.setdiff1d(np.arange(self.noise.size), self.unchanged_bands)
        if len(bands) == denoised.size > 1:
            return "in all bands"
        runs = [denoised[run] for run in _runs(np.searchsorted(denoised, bands))]
        scattered = len(runs) > MOST_RUNS
        places = np.arange(self.noise.size) if self.wavelengths is None else np.asarray(self.wavelengths)
        ends = sorted(
            (places[run].min(), places[run].max()) for run in ([list(bands)] if scattered else runs)
        )
        spans = " and ".join(
            " to ".join(dict.fromkeys(f"{end:.4g}" if end < 1e4 else f"{end:.0f}" for end in pair))
            for pair in ends
        )
        if self.wavelengths is None:
            some = f"{len(bands)} of the " if scattered else ""
            return f"in {some}band{'s' if len(bands) > 1 else ''} {spans}"
        lead = f"in {len(bands)} bands from" if scattered else "from" if " to " in spans else "at"
        if not self.wavelength_symbol:
            # A bare number would be taken for a band.
            return f"{lead} wavelength {spans}"
        return f"{lead} {spans} {self.wavelength_symbol}"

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
        return self.model.mixture_in(self.plan.units.scale)

    def facts(self) -> dict[str, str]:
        """What was found, in words."""
        levels = np.delete(self.noise, self.unchanged_bands)
        low, middle, high = np.percentile(levels, [0, 50, 100]) if levels.size else (0, 0, 0)
        settled = "" if self.converged else ", not converged: a larger max_iter (--max-iter) may help"
        facts = {
            "method": f"{self.method}, rank {self.rank}{settled}",
            "noise": f"{middle:.4g} in the median band, from {low:.4g} to {high:.4g}" if high else "none",
            "found": "; ".join(self.findings_in_words),
            "mostly rebuilt": band_list(self.rebuilt_bands),
            "passed through": band_list(self.unchanged_bands),
            "flags or classes": band_list(self.label_bands),
            "undeclared fill": ", ".join(f"{level:.7g}" for level in self.fill),
        }
        return {name: fact for name, fact in facts.items() if fact}

    def density(self, residual: np.ndarray, band: int) -> np.ndarray:
        """The fitted probability density of one band's noise, at `residual` in the input's units."""
        if band not in range(self.noise.size) or band in self.unchanged_bands:
            raise ValueError(f"band {band} was not denoised, so it has no fitted density")
        first, plan = next(placed for placed in reversed(self._placed()) if placed[0] <= band)
        return plan.density(residual, band - first)

    def by_band(self, of_usable: Callable[[Plan], np.ndarray]) -> np.ndarray:
        """A value of each plan's usable bands, over all the scene's bands; 0 where one passed through."""
        values = np.zeros(self.noise.size)
        for first, plan in self._placed():
            values[first + plan.units.bands] = of_usable(plan)
        return values

    def _placed(self) -> list[tuple[int, Plan]]:
        """Each plan after the index of its first band."""
        firsts = np.cumsum([0, *(plan.shape[2] for plan in self.plans[:-1])])
        return list(zip(firsts.tolist(), self.plans, strict=True))


def labels(scene: Scene) -> dict[str, Any]:
    """The fields of `Fitted` that word its bands and sizes."""
    return {
        "wavelengths": scene.wavelengths,
        "wavelength_units": scene.wavelength_units,
        "value_units": "DN" if namespace(scene.empty).isdtype(scene.empty.dtype, "integral") else "",
    }


def band_ranges(bands: Sequence[int]) -> str:
    """Sorted band indices in short, such as '0-3, 107'."""
    return ", ".join(f"{run[0]}-{run[-1]}" if run.size > 1 else f"{run[0]}" for run in _runs(bands))


def band_list(bands: Sequence[int]) -> str:
    """Such as 'band 0' or 'bands 0-3, 107', which cannot be taken for a count; empty for none."""
    return f"band{'s' if len(bands) > 1 else ''} {band_ranges(bands)}" if bands else ""


def _runs(bands: Any) -> list[np.ndarray]:
    return [run for run in np.split(np.asarray(bands), np.flatnonzero(np.diff(bands) > 1) + 1) if run.size]


def size_in_words(shape: Sequence[int]) -> str:
    """Such as '1 row, 640 columns, 224 bands'."""
    sides = zip(shape, ("row", "column", "band"), strict=True)
    return ", ".join(f"{length} {name}{'' if length == 1 else 's'}" for length, name in sides)
