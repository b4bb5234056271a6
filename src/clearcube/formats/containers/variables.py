"""Files of named arrays (HDF5, netCDF, Zarr, MATLAB): find the cube among them."""

import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clearcube.formats.checks import spelled

# The netCDF library is not safe for threads, even on different files.
NETCDF_LOCK = threading.RLock()
FLAG_NAME = re.compile(r"(.*_)?(masks?|flags?|err_matrix)", re.I)


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    array: Any  # the library's own, lazy if it can be
    dims: tuple[str, ...] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict)
    # MATLAB's arrays are seen with their axes reversed.
    column_major: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """As the file's author sees it."""
        return tuple(self.array.shape or ())[:: -1 if self.column_major else 1]

    @property
    def rank(self) -> int:
        """The number of axes longer than 1."""
        return sum(side != 1 for side in self.shape)

    @property
    def leaf(self) -> str:
        return _parts(self.name)[-1]

    @property
    def is_numeric(self) -> bool:
        logical = text_of(self.attrs.get("MATLAB_class")) in ("logical", "char")
        return not logical and (self.array.dtype.kind in "iufc" or self.array.dtype.names == ("real", "imag"))

    @property
    def holds_flags(self) -> bool:
        return bool(FLAG_NAME.fullmatch(self.leaf)) or "flag_meanings" in self.attrs

    def numbers(self) -> np.ndarray:
        """A list or a coordinate, unpacked."""
        scale, offset = np.ravel(self.attrs.get("scale_factor", 1)), np.ravel(self.attrs.get("add_offset", 0))
        return self.read().ravel().astype(float) * scale + offset

    def read(self) -> np.ndarray:
        return np.asarray(self.array[...])

    def text(self) -> str | None:
        if text_of(self.attrs.get("MATLAB_class")) == "char":
            return self.read().astype("<u2").tobytes().decode("utf-16-le", errors="replace")
        return text_of(self.read())


def text_of(value: Any) -> str | None:
    """An attribute as text, whichever of HDF5's many kinds of string it is."""
    return "\n".join(texts_of(value)) or None


def texts_of(value: Any) -> list[str]:
    items = (item for item in np.asarray(value, dtype=object).ravel() if isinstance(item, str | bytes))
    return [item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in items]


def nearest(variables: Iterable[Variable], cube: Variable) -> list[Variable]:
    """The other variables, those in the cube's own group first."""
    home = _parts(cube.name)[:-1]

    def distance(variable: Variable) -> tuple[int, int]:
        parts = _parts(variable.name)[:-1]
        return -sum(a == b for a, b in zip(home, parts, strict=False)), len(parts)

    return sorted((variable for variable in variables if variable is not cube), key=distance)


def candidates(variables: Sequence[Variable]) -> list[Variable]:
    """The cubes or, if there is none, the single images. Flags count only if there is nothing else."""
    bounds = {text_of(variable.attrs.get("bounds")) for variable in variables}
    usable = [v for v in variables if v.is_numeric and v.leaf not in bounds]
    found = [v for v in usable if v.rank >= 3] or [v for v in usable if len(v.shape) >= 3]
    found = found or [v for v in usable if v.rank == 2]
    return [v for v in found if not v.holds_flags] or found[:1]


def choose(variables: Sequence[Variable], name: str | None, likely: Sequence[Variable]) -> Variable:
    """The variable that the user named, by its path or the end of it, or else the only likely one."""
    found = likely
    if name is not None:
        wanted = _parts(name)
        found = [v for v in variables if _parts(v.name) == wanted]
        found = found or [v for v in variables if _parts(v.name)[-len(wanted) :] == wanted]
    if len(found) == 1:
        return found[0]
    if found:
        raise ValueError(f"it holds several cubes; choose with --variable (variable=) among {_list(found)}")
    if name is not None:
        raise ValueError(f"it has no variable {name!r}; --variable takes one of {_list(likely or variables)}")
    raise ValueError(f"it holds no cube or image, only {_list(variables) or 'empty groups'}")


def _parts(name: str) -> list[str]:
    return re.split(r"[/.]", name.strip("/"))


def _list(variables: Sequence[Variable], limit: int = 20) -> str:
    shown = [f"{variable.name} ({spelled(variable.shape) or 'scalar'})" for variable in variables[:limit]]
    return ", ".join(shown) + (", ..." if len(variables) > limit else "")
