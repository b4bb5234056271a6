"""The options of one run, checked once."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np

from clearcube.engine.arrays import load_cupy
from clearcube.engine.contract import Method


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keyword arguments of `clearcube.denoise`, which describes them."""

    method: str = "auto"
    rank: int | None = None
    max_iter: int | None = None
    keep: np.ndarray | None = None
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
        if self.device not in (None, "cpu", "cuda"):
            raise ValueError(f"device must be 'cpu' or 'cuda', got {self.device!r}")
        if self.device == "cuda":
            load_cupy()

    def check(self, method: Method, shape: tuple[int, ...]) -> None:
        """Refuse what does not suit the method, or a scene of this shape."""
        given = [*self.options, *(["keep"] if self.keep is not None else [])]
        if unknown := [name for name in given if name not in method.options]:
            raise ValueError(f"method {self.method!r} has no option {unknown[0]!r}")
        if 0 in shape:
            raise ValueError(f"the cube is empty: its shape is {shape}")
        bands = shape[2]
        if outside := [band for band in self.bad_bands if not 0 <= band < bands]:
            raise ValueError(f"bad_bands must lie between 0 and {bands - 1}, got {outside[0]}")
        if self.keep is not None and self.keep.shape[1:] != (bands,):
            raise ValueError(f"keep must be (spectra, {bands}), one value a band; got {self.keep.shape}")

    def for_bands(self, own: range) -> "Settings":
        """These settings as they apply to one detector's bands."""
        keep = None if self.keep is None else self.keep[self.keep[:, own].any(axis=1)][:, own]
        return replace(
            self,
            bad_bands=tuple(own.index(band) for band in self.bad_bands if band in own),
            keep=keep if keep is not None and keep.size else None,
        )
