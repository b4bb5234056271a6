"""Refuse damaged and absurd files with one clear line, before anything is allocated."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

MAX_SIDES = {"rows": 10_000_000, "columns": 1_000_000, "bands": 100_000}
MAX_BYTES = 2 * 10**12
MAX_ROW_BYTES = 10**9
# For formats whose library can only hold the whole cube in memory.
MAX_LOADED_BYTES = 4 * 2**30
# No deflate stream expands by more than this.
MAX_DEFLATE_RATIO = 1032


def spelled(shape: Sequence[int]) -> str:
    return " x ".join(map(str, shape))


def check_size(shape: Sequence[int], dtype: np.dtype, max_bytes: int = MAX_BYTES) -> None:
    """Raise unless a (rows, cols, bands) cube is real-valued, not empty and within the limits."""
    if dtype.kind not in "iuf":
        kind = "complex" if dtype.kind == "c" else "not real numbers"
        raise ValueError(f"its values are {kind} ({dtype.name}); only integers and floats can be read")
    if min(shape) < 1:
        raise ValueError(f"it is empty: its size is {spelled(shape)}")
    absurd = f"it declares an absurd size, {spelled(shape)}"
    for side, (name, limit) in zip(shape, MAX_SIDES.items(), strict=True):
        if side > limit:
            raise ValueError(f"{absurd}: the limit is {limit:,} {name}")
    if math.prod(shape) * dtype.itemsize > max_bytes:
        raise ValueError(f"{absurd}: the limit is {max_bytes / 1e9:,.1f} GB")
    if math.prod(shape[1:]) * dtype.itemsize > MAX_ROW_BYTES:
        raise ValueError(f"{absurd}: the limit is {MAX_ROW_BYTES / 1e9:.0f} GB for one row")


def check_length(found: int, needed: int, what: str = "it") -> None:
    if found < needed:
        raise ValueError(f"{what} is truncated: shorter than its header says ({found:,} of {needed:,} bytes)")


@contextmanager
def _naming(verb: str, path: Path) -> Iterator[None]:
    """Name the user's file in any failure. Libraries report damage by all kinds of exception."""
    try:
        yield
    except Exception as error:
        cause = _cause(error)
        if verb == "read" and not isinstance(error, ValueError | OSError):
            raise ValueError(f"cannot read {path}: it is damaged or truncated ({cause})") from error
        cause += "; the disk may be full" if isinstance(error, RuntimeError) else ""
        is_builtin = isinstance(error, OSError) and type(error).__module__ == "builtins"
        kind = ValueError if isinstance(error, ValueError) else type(error) if is_builtin else OSError
        raise kind(f"cannot {verb} {path}: {cause}") from error


reading, writing = partial(_naming, "read"), partial(_naming, "write")


def _cause(error: BaseException) -> str:
    # rasterio's own message only points at the exception that caused it.
    while error.__cause__ is not None and type(error).__module__.startswith("rasterio"):
        error = error.__cause__
    text = error.strerror if isinstance(error, OSError) else None
    if found := re.search("error message = '(.+?)'", str(error)):  # HDF5 buries the system's own.
        text = found[1]
    return " ".join(str(text or error).split()) or type(error).__name__
