"""The names and positions of axes that HyperSpy, NeXus and OME keep on the groups around an array."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from clearcube.formats.containers.variables import Variable, text_of, texts_of


def with_named_axes(variables: list[Variable], groups: Mapping[str, Mapping[str, Any]]) -> Iterator[Variable]:
    """The variables, and one more for each calibrated axis. `groups` has each group's attributes."""
    for variable in variables:
        home, ndim = variable.name.rpartition("/")[0], len(variable.shape)
        group, axes = groups.get(home, {}), [groups.get(f"{home}/axis-{n}", {}) for n in range(ndim)]
        names = texts_of(group.get("axes"))
        for pyramid in pyramids(group):
            names = [axis if isinstance(axis, str) else axis["name"] for axis in pyramid.get("axes", ())]
        if ndim > 1 and all("navigate" in axis for axis in axes):
            # HyperSpy's spectra run along its one signal axis, or through a stack of images.
            kinds = [bool(axis["navigate"]) for axis in axes]
            names = [text_of(axis.get("name")) or "" for axis in axes]
            if (alone := [n for n in range(ndim) if kinds.count(kinds[n]) == 1]) and any(kinds):
                names[alone[-1]], axis = "band", axes[alone[-1]]
                if "scale" in axis and (units := text_of(axis.get("units"))) not in (None, "_None_"):
                    positions = axis["offset"] + axis["scale"] * np.arange(variable.shape[alone[-1]])
                    yield Variable(f"{home}/band", positions, attrs={"units": units})
        is_named = len(names) == ndim and not any(variable.dims)
        yield replace(variable, dims=tuple(names)) if is_named else variable


def pyramids(attrs: Mapping[str, Any]) -> list[Any]:
    """OME-Zarr's lists of ever coarser copies of an image."""
    found = (attrs["ome"] if isinstance(attrs.get("ome"), dict) else attrs).get("multiscales")
    return found if isinstance(found, list) else []
