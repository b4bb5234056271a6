"""Denoise hyperspectral cubes and photos: a low-rank scene, a learned noise mixture, no tuning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clearcube.api import denoise as denoise
    from clearcube.api import fit as fit
    from clearcube.results.model import FittedModel as FittedModel
    from clearcube.results.model import load_model as load_model
    from clearcube.results.result import Result as Result

__version__ = "0.2.0"

# Loaded on first use, so that `clearcube --help` does not wait for NumPy.
_NAMES = {
    "denoise": "api",
    "fit": "api",
    "load_model": "results.model",
    "FittedModel": "results.model",
    "Result": "results.result",
    "open": "formats",
    "denoise_file": "files.denoise",
}
_MODULES = ("compare", "formats", "metrics", "simulate")


def __getattr__(name: str) -> Any:
    if name in _NAMES:
        return getattr(import_module(f"clearcube.{_NAMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"clearcube.{name}")
    raise AttributeError(f"module 'clearcube' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(["__version__", *_NAMES, *_MODULES])
