"""Which values the CF conventions count as missing. netCDF4 decides, on a few values that show its rule."""

import warnings
from typing import Any

import numpy as np

from clearcube.formats.containers.variables import NETCDF_LOCK
from clearcube.formats.dtypes import ValidValues, limits, step_towards, storable

MARKS, BOUNDS = ("_FillValue", "missing_value"), ("valid_range", "valid_min", "valid_max")


def valid_values(attrs: Any, stored: np.dtype, seen: np.dtype, prefilled: bool | None) -> ValidValues:
    """For values stored in one type and seen as another. `prefilled` is netCDF's fill mode, or else None."""
    import netCDF4

    def as_seen(numbers: Any) -> list[Any]:
        """A number in either type, since `_Unsigned` ones are spelled both ways."""
        found = (storable(number, dtype) for number in np.ravel(numbers).tolist() for dtype in (stored, seen))
        return [number.astype(seen) for number in found if number is not None and np.isfinite(number)]

    numbers = {key: np.ravel(attrs[key]) for key in (*MARKS, *BOUNDS) if key in attrs}
    numbers = {key: value for key, value in numbers.items() if value.size and value.dtype.kind in "iuf"}
    default = as_seen(netCDF4.default_fillvals[stored.str[1:]])
    named = [mark for key in MARKS for mark in as_seen(numbers.get(key, []))]
    named += default if prefilled is not None and (seen == stored or seen.itemsize > 1) else []
    ends = [seen.type(end) for end in limits(seen)]
    edges = [*named, *ends, *(bound for key in BOUNDS for bound in as_seen(numbers.get(key, [])))]
    probes = np.unique([*edges, *(step_towards(edge, end) for edge in edges for end in ends)])
    probes = probes[np.isin(probes, named) | ~np.isin(probes, default)]
    # False turns netCDF's filling off, and None asks for its default.
    fill = storable(numbers.pop("_FillValue")[0], stored) if "_FillValue" in numbers else prefilled and None
    if seen != stored and "_FillValue" not in attrs:
        # Before 1.7.6, netCDF4 fails on `_Unsigned` unless a fill value is spelled out. Bytes have none.
        fill = default[0].astype(stored)
    with NETCDF_LOCK, warnings.catch_warnings(action="ignore"), netCDF4.Dataset("cf", "w", memory=0) as file:
        file.createDimension("probe", probes.size)
        variable = file.createVariable("values", stored, "probe", fill_value=fill)
        variable[:] = probes.astype(stored)
        variable.setncatts(numbers | {"_Unsigned": "true" if seen != stored else "false"})
        masked = np.ma.getmaskarray(variable[:])
    if masked.all():
        raise ValueError("its valid_range, valid_min and valid_max leave no value valid")
    marks = tuple(mark for mark in dict.fromkeys(named) if mark in probes[masked])
    outside, low, high = np.setdiff1d(probes[masked], marks), probes[~masked][0], probes[~masked][-1]
    low, high = low if (outside < low).any() else ends[0], high if (outside > high).any() else ends[1]
    return ValidValues(low, high, marks)
