"""The denoising methods, by name."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from clearcube.engine.contract import Method

NAMES = ("auto", "mgmm", "ggmm", "mog")


def by_name(name: str) -> Method:
    """The method called `name`."""
    if name not in NAMES:
        raise ValueError(f"unknown method {name!r}; choose one of {', '.join(NAMES)}")
    return import_module(f"clearcube.methods.{name}").METHOD
