"""Turn the options that a caller gives, in any of their forms, into the settings for one scene."""

import re
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from clearcube.engine.arrays import to_host
from clearcube.engine.contract import STEPS
from clearcube.engine.settings import Settings
from clearcube.execution.scene import Scene
from clearcube.inputs.describe import as_array, npy_loaded
from clearcube.inputs.noise import known_noise
from clearcube.inputs.spectra import is_table, read_spectra
from clearcube.inputs.wavelengths import bands_named

SIZE = re.compile(r"\s*(\d+\.?\d*)\s*(?:([kmgt])i?)?(b?)\s*", re.I)


def settings_for(
    scene: Scene,
    *,
    method: str = "auto",
    rank: int | None = None,
    keep: Any = None,
    noise: Any = None,
    steps: str | Iterable[str] = STEPS,
    strength: float = 1.0,
    nodata: float | None = None,
    bad_bands: str | Iterable[int | str] = (),
    max_iter: int | None = None,
    device: str | None = None,
    memory: float | str | None = None,
    **options: Any,
) -> Settings:
    """The options of `clearcube.denoise`, completed by what the scene declares."""
    if nodata is not None and not isinstance(nodata, Real):
        raise ValueError(f"nodata must be a number, got {nodata!r}")
    return Settings(
        method=method,
        rank=rank,
        max_iter=max_iter,
        keep=None if keep is None else _spectra(npy_loaded(keep), scene),
        noise=None if noise is None else known_noise(npy_loaded(noise), scene),
        steps=_steps(steps),
        strength=strength,
        nodata=scene.nodata if nodata is None else nodata,
        bad_bands=tuple(sorted({*scene.bad_bands, *_bands(bad_bands, scene)})),
        device=device,
        memory=_byte_count(memory) if isinstance(memory, str | float) else memory,
        options=options,
    )


def _bands(given: Any, scene: Scene) -> list[int]:
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    listed = np.ravel([item for item in items if not isinstance(item, str)])
    if listed.size and listed.dtype.kind not in "iu":
        raise ValueError(f"bad_bands must be the indices of bands, got values of type {listed.dtype}")
    return listed.tolist() + bands_named(",".join(item for item in items if isinstance(item, str)), scene)


def _steps(given: Any) -> tuple[str, ...]:
    names = given.replace(",", " ").split() if isinstance(given, str) else given
    names = list(names) if isinstance(names, Iterable) else [names]
    if not names or any(name not in STEPS for name in names):
        raise ValueError(f"steps must be one or more of {', '.join(STEPS)}; got {given!r}")
    return tuple(step for step in STEPS if step in names)


def _spectra(keep: Any, scene: Scene) -> np.ndarray:
    spectra = read_spectra(keep, scene) if is_table(keep) else to_host(as_array(keep, "keep"))
    spectra = np.atleast_2d(spectra).astype(np.float64)
    if not np.isfinite(spectra).all() or not spectra.any(axis=-1).all():
        raise ValueError("each spectrum to keep must be finite, and not zero in every band")
    return spectra


def _byte_count(size: str | float) -> int:
    """Bytes in a size such as 2e9, '512MB' or '1.5G'; each prefix is 1024 of the one before."""
    match = SIZE.fullmatch(str(size))
    if not match or (not (match[2] or match[3]) and float(match[1]) < 2**20):
        raise ValueError(f"memory must be a size with a unit, such as 512MB or 2GB; got {size!r}")
    return int(float(match[1]) * 1024 ** " kmgt".index((match[2] or " ").lower()))
