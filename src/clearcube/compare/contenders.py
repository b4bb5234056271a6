"""The methods of a comparison: finding them by name, and running one without trusting it."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from clearcube import methods as own
from clearcube.api import denoise
from clearcube.compare import rivals
from clearcube.compare.baselines import BASELINES
from clearcube.results.result import Result

type Denoiser = Callable[[np.ndarray], Any]
"""Takes the noisy array, and returns an array of its shape or a `Result`."""

type Methods = str | Denoiser | Iterable[str | Denoiser] | Mapping[str, str | Denoiser]
"""Names and functions, or a mapping from the labels that they are to have."""

NOISY = "noisy"


@dataclass(frozen=True)
class Attempt:
    """One run of one method: its (rows, cols, bands) estimate, or why there is none."""

    estimate: np.ndarray | None
    seconds: float | None = None
    error: str = ""


def resolve(methods: Methods, *, raw_bands: bool = False) -> dict[str, Denoiser]:
    """The function for each label. `raw_bands` says that the bands will not be on one scale."""
    if isinstance(methods, str) or callable(methods):
        methods = [methods]
    if isinstance(methods, Mapping):
        labelled = list(methods.items())
    else:
        labelled = [(_label(method), method) for method in methods]
    labels = [label for label, _ in labelled]
    if not labels or len({NOISY, *labels}) <= len(labels):
        raise ValueError(
            f"give one method or more, each with a name of its own other than {NOISY!r}: {labels}"
        )
    return {label: method if callable(method) else _by_name(method, raw_bands) for label, method in labelled}


def _label(method: str | Denoiser) -> str:
    return method if isinstance(method, str) else getattr(method, "__name__", type(method).__name__)


def _by_name(name: str, raw_bands: bool) -> Denoiser:
    if name in own.NAMES:
        return partial(denoise, method=name)
    if name in BASELINES:
        return BASELINES[name]
    if name in rivals.NAMES:
        return partial(rivals.denoise, name=name, raw_bands=raw_bands)
    raise ValueError(
        f"unknown method {name!r}; choose one of {', '.join([*own.NAMES, *BASELINES, *rivals.NAMES])}"
    )


def attempt(method: Denoiser, noisy: np.ndarray) -> Attempt:
    """Run `method` on a copy of `noisy`. Whatever goes wrong becomes the attempt's error."""
    given = noisy.copy()
    try:
        start = time.perf_counter()
        outcome = method(given)
        seconds = time.perf_counter() - start
        estimate = np.asarray(np.ma.filled(outcome.cube if isinstance(outcome, Result) else outcome, np.nan))
        if estimate.shape != noisy.shape or estimate.dtype.kind not in "uif":
            raise ValueError(f"it returned {estimate.dtype} of shape {estimate.shape}, not {noisy.shape}")
        # The metrics skip missing values, which would reward a method for losing the hard ones.
        if lost := np.count_nonzero(np.isfinite(noisy) & ~np.isfinite(estimate)):
            raise ValueError(f"it returned {lost} values that are not finite")
    except Exception as error:
        return Attempt(None, error=" ".join(f"{type(error).__name__}: {error}".split()))
    return Attempt(np.atleast_3d(estimate), seconds)
