"""The lazy image that `clearcube.open` returns."""

import re
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from clearcube.formats import gdal_tags
from clearcube.formats.checks import check_size, reading, spelled
from clearcube.formats.dtypes import ValidValues
from clearcube.formats.georeference import Georeference, of_dataset, open_raster
from clearcube.formats.metadata import Metadata
from clearcube.formats.sidecars import GDAL_KINDS, lasting_content, sidecars_of
from clearcube.formats.stores import Store
from clearcube.formats.strips import StripReader

# The bands of the mask, geometry and location products that come with AVIRIS and EMIT scenes.
NOT_SPECTRAL_BAND = re.compile(r"\bflag$|^to-sensor |^(longitude|latitude)\b|^glt .* lookup$", re.I)


@dataclass(frozen=True)
class ReadRequest:
    """What the user asked to open."""

    path: Path
    adapter: str
    variable: str | None = None
    band_axis: int | None = None

    def refuse_choices(self, name: str, *allowed: str) -> None:
        """For formats that hold one cube, or say where its bands are."""
        for option, value in {"--variable": self.variable, "--band-axis": self.band_axis}.items():
            if value is not None and option not in allowed:
                raise ValueError(f"{option} does not apply: {name} leaves no such choice")


class Image:
    """A cube in a file, read when indexed. `numpy.asarray(image)` gives all its stored values.

    Attributes:
        path, files: the name it was opened by, and every path that it is made of.
        format: the format's name, such as "ENVI".
        shape, dtype: (rows, cols, bands), and the stored type in native byte order.
        wavelengths, fwhm, wavelength_units, nodata: as the file states them, or None.
        bad_bands: indices of the bands that the file marks bad.
        segments: slices of the bands that come from separate detectors.
        mask: None, or a lazy array that is true where the file marks a pixel (rows, cols, 1) or a value
            (rows, cols, bands) as missing by other means than `nodata`.
        not_spectra: None, or why its values are flags or geometry.
        notes: what was assumed or ignored in reading it, for the user to see.
    """

    format: str
    # Each adapter's own: it opens its files with `_keep`, and ends by calling `_hold`.
    _open: Callable[..., None]
    notes: tuple[str, ...] = ()
    # What pictures carry between their formats.
    icc_profile: bytes | None = None
    exif: bytes | None = None
    # Only if `nodata` does not say it all.
    valid: ValidValues | None = None
    not_spectra: str | None = None
    _place: Georeference | None = None

    def __init__(self, source: ReadRequest, *opened: Any) -> None:
        self._resources, self._lock, self._closed = ExitStack(), threading.Lock(), False
        self.source, self.path, self._keep = source, source.path, self._resources.enter_context
        self.data_path = self._origin = source.path.absolute()
        self.sidecars = sidecars_of(self.data_path)
        self.files: tuple[Path, ...] = (self.data_path, *self.sidecars.values())
        with self._resources:
            self._open(source, *opened)
            self._resources = self._resources.pop_all()

    def _hold(
        self, store: Store, metadata: Metadata, alpha: Store | None = None, errors: Store | None = None
    ) -> None:
        """A pixel is missing where `alpha` is 0, and a value where `errors` is not."""
        check_size(store.shape, store.dtype)
        rows, cols, bands = store.shape
        self.store, self.metadata = store, metadata
        self._strips = self._keep(closing(StripReader(store)))
        self.alpha = self._keep(closing(StripReader(alpha))) if alpha else None
        self.shape, self.dtype = (rows, cols, bands), self._strips.dtype
        self.wavelengths, self.fwhm = metadata.wavelengths, metadata.fwhm
        self.wavelength_units, self.nodata = metadata.wavelength_units, metadata.nodata
        good = metadata.good_bands
        self.bad_bands: tuple[int, ...] = () if good is None else tuple(np.flatnonzero(good == 0).tolist())
        self.segments: tuple[slice, ...] = (slice(0, bands),)
        self._errors = self._keep(closing(StripReader(errors))) if errors else None
        flags = [name for name in metadata.band_names or () if NOT_SPECTRAL_BAND.search(name)]
        if flags and self.wavelengths is None:
            self.not_spectra = f"it has a band named {flags[0][:40]!r}"

    def _with_gdal_sidecars(self, metadata: Metadata, bands: int) -> Metadata:
        """Add what an .aux.xml or a world file says."""
        if any(lasting_content(path) for kind, path in self.sidecars.items() if kind in GDAL_KINDS):
            with open_raster(self.data_path) as dataset:
                self._place = of_dataset(dataset)
                if dataset.count >= bands:
                    return metadata.completed(gdal_tags.metadata_of(dataset, bands))
        return metadata

    @property
    def mask(self) -> Mask | None:
        if self.valid:
            return Mask(self, self._strips, self.valid.missing)
        if self._errors:
            return Mask(self, self._errors, partial(np.not_equal, 0))
        return Mask(self, self.alpha, np.logical_not) if self.alpha else None

    def georeference(self) -> Georeference | None:
        """Where the pixels lie on a map, if the file says so."""
        return self._place

    def extras(self) -> list[str]:
        """Phrases for what the file holds that only an output of its own format keeps."""
        return []

    def opacity(self, start: int, stop: int, dtype: DTypeLike) -> np.ndarray:
        """Some rows of the alpha channel or mask band, as alpha of the type `dtype`."""
        assert self.alpha is not None
        values = self._index(self.alpha, slice(start, stop))
        widens = values.dtype == np.uint8 and np.dtype(dtype) == np.uint16
        return values * np.uint16(257) if widens else values.astype(dtype, copy=False)

    def close(self) -> None:
        self._closed = True
        self._resources.close()

    def __getitem__(self, key: Any) -> Any:
        return self._index(self._strips, key)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a file cannot be read without a copy")
        return np.asarray(self[:], dtype=dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        from clearcube.formats.registry import open_image

        reopen = partial(open_image, variable=self.source.variable, band_axis=self.source.band_axis)
        return reopen, (self._origin,)

    def __repr__(self) -> str:
        return f"<{self.format} image {str(self.path)!r}: {spelled(self.shape)}, {self.dtype}>"

    def _index(self, strips: StripReader, key: Any) -> Any:
        """Read the run of rows that `key` needs, and let NumPy do the rest."""
        first, *rest = (key or (...,)) if isinstance(key, tuple) else (key,)
        start, stop = 0, len(self)
        if isinstance(first, slice) and (rows := range(stop)[first]).step > 0:
            start, stop, first = rows.start, max(rows.start, rows.stop), slice(None, None, rows.step)
        elif isinstance(first, int | np.integer) and not isinstance(first, bool):
            start = range(stop)[first]
            stop, first = start + 1, 0
        with self._lock, reading(self.path):
            if self._closed:
                raise ValueError("the image is closed")
            values = strips.read(start, stop)
        chosen = values[first, *rest]
        return chosen if chosen.size == values.size else chosen.copy()


class Mask:
    """True where an image's values are missing; indexed like the image."""

    dtype = np.dtype(bool)

    def __init__(self, image: Image, strips: StripReader, is_missing: Callable[[Any], Any]) -> None:
        self.image, self.shape, self._strips, self._is_missing = image, strips.shape, strips, is_missing

    def __getitem__(self, key: Any) -> Any:
        return self._is_missing(self.image._index(self._strips, key))

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.image, "mask")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype=dtype)
