"""The options of one run, checked once."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from clearcube.engine.arrays import load_cupy
from clearcube.engine.contract import STEPS, Method


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keyword arguments of `clearcube.denoise`, which describes them."""

    method: str = "auto"
    rank: int | None = None
    max_iter: int | None = None
    keep: np.ndarray | None = None
    noise: np.ndarray | None = None
    """(3, bands): a, b and c of σ = |a √(b + L) + c|."""
    steps: tuple[str, ...] = STEPS
    strength: float = 1.0
    nodata: float | None = None
    bad_bands: tuple[int, ...] = ()
    device: str | None = None
    memory: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("rank", "max_iter", "memory"):
            value = getattr(self, name)
            if value is not None and (
                isinstance(value, bool) or not isinstance(value, Integral) or value < 1
            ):
                raise ValueError(f"{name} must be a whole number of 1 or more, got {value!r}")
        if (
            isinstance(self.strength, bool)
            or not isinstance(self.strength, Real)
            or not 0 <= self.strength <= 1
        ):
            raise ValueError(f"strength must be a number from 0 to 1, got {self.strength!r}")
        if self.device not in (None, "cpu", "cuda"):
            raise ValueError(f"device must be 'cpu' or 'cuda', got {self.device!r}")
        if self.device == "cuda":
            load_cupy()

    def check(self, method: Method, shape: tuple[int, ...]) -> None:
        """Refuse what does not suit the method, or a scene of this shape."""
        asked = {
            "keep": self.keep is not None,
            "noise": self.noise is not None,
            "steps": self.steps != STEPS,
            "strength": self.strength != 1,
        }
        given = [*self.options, *(name for name, is_asked in asked.items() if is_asked)]
        if unknown := [name for name in given if name not in method.options]:
            raise ValueError(f"method {self.method!r} has no option {unknown[0]!r}")
        if 0 in shape:
            raise ValueError(f"the cube is empty: its shape is {shape}")
        bands = shape[2]
        if outside := [band for band in self.bad_bands if not 0 <= band < bands]:
            raise ValueError(f"bad_bands must lie between 0 and {bands - 1}, got {outside[0]}")
        if self.keep is not None and self.keep.shape[1:] != (bands,):
            raise ValueError(f"keep must be (spectra, {bands}), one value a band; got {self.keep.shape}")

    def for_bands(self, own: range) -> Settings:
        """These settings as they apply to one detector's bands."""
        return replace(
            self,
            bad_bands=tuple(own.index(band) for band in self.bad_bands if band in own),
            keep=None if self.keep is None else self.keep[:, own],
            noise=None if self.noise is None else self.noise[:, own],
        )
