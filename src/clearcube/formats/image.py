"""The lazy image that `clearcube.open` returns."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from clearcube.formats.checks import check_size, reading, spelled
from clearcube.formats.georeference import Georeference
from clearcube.formats.metadata import Metadata
from clearcube.formats.stores import Store
from clearcube.formats.strips import StripReader


@dataclass(frozen=True)
class ReadRequest:
    """What the user asked to open."""

    path: Path
    adapter: str
    variable: str | None = None
    band_axis: int | None = None

    def refuse_choices(self, name: str) -> None:
        """For formats that hold one cube and say where its bands are."""
        if self.variable is not None or self.band_axis is not None:
            option = "--band-axis" if self.variable is None else "--variable"
            raise ValueError(f"{option} does not apply: {name} files hold one cube and name their band axis")


class Image:
    """A cube in a file, read when indexed. `numpy.asarray(image)` gives all its stored values.

    Attributes:
        path, files: the name it was opened by, and every path that it is made of.
        format: the format's name, such as "ENVI".
        shape, dtype: (rows, cols, bands), and the stored type in native byte order.
        wavelengths, fwhm, wavelength_units, nodata: as the file states them, or None.
        bad_bands: indices of the bands that the file marks bad.
        segments: slices of the bands that come from separate detectors.
        mask: None, or a lazy (rows, cols, 1) array that is true where the file marks a pixel missing.
        notes: what was assumed or ignored in reading it, for the user to see.
    """

    format: str
    # What pictures carry between their formats.
    icc_profile: bytes | None = None
    exif: bytes | None = None

    def __init__(self, source: ReadRequest, resources: ExitStack) -> None:
        """Adapters extend this: they open their files on `resources`, and end by calling `_hold`."""
        self.source, self.path = source, source.path
        self.files: tuple[Path, ...] = (source.path.absolute(),)
        self.notes: tuple[str, ...] = ()
        self._origin = source.path.absolute()
        self._resources = resources
        self._lock = threading.Lock()
        self._closed = False

    def _hold(
        self, store: Store, metadata: Metadata, *, alpha: Store | None = None, segments: Sequence[slice] = ()
    ) -> None:
        check_size(store.shape, store.dtype)
        rows, cols, bands = store.shape
        self.store, self.metadata = store, metadata
        self._strips = self._reader(store)
        self.alpha = None if alpha is None else self._reader(alpha)
        self.shape, self.dtype = (rows, cols, bands), self._strips.dtype
        self.wavelengths, self.fwhm = metadata.wavelengths, metadata.fwhm
        self.wavelength_units, self.nodata = metadata.wavelength_units, metadata.nodata
        good = metadata.good_bands
        self.bad_bands: tuple[int, ...] = () if good is None else tuple(np.flatnonzero(good == 0).tolist())
        self.segments = tuple(segments) or (slice(0, bands),)

    @property
    def mask(self) -> "Mask | None":
        return None if self.alpha is None else Mask(self)

    def georeference(self) -> Georeference | None:
        """Where the pixels lie on a map, if the file says so."""
        return None

    def extras(self) -> list[str]:
        """Phrases for what the file holds that only an output of its own format keeps."""
        return []

    def opacity(self, start: int, stop: int, dtype: DTypeLike) -> np.ndarray:
        """Some rows of the alpha channel or mask band, as alpha of the type `dtype`."""
        assert self.alpha is not None
        values = self._index(self.alpha, slice(start, stop))
        if values.dtype == np.uint8 and np.dtype(dtype) == np.uint16:
            return values * np.uint16(257)
        return values.astype(dtype, copy=False)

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
        return _reopen, (self._origin, self.source.variable, self.source.band_axis)

    def __repr__(self) -> str:
        return f"<{self.format} image {str(self.path)!r}: {spelled(self.shape)}, {self.dtype}>"

    def _reader(self, store: Store) -> StripReader:
        reader = StripReader(store)
        self._resources.callback(reader.close)
        return reader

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
    """True where an image's alpha channel or mask band is 0; indexed like the image."""

    dtype = np.dtype(bool)

    def __init__(self, image: Image) -> None:
        self.image, self.shape = image, (*image.shape[:2], 1)

    def __getitem__(self, key: Any) -> Any:
        assert self.image.alpha is not None
        return self.image._index(self.image.alpha, key) == 0

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype=dtype)


def _reopen(path: Path, variable: str | None, band_axis: int | None) -> Image:
    from clearcube.formats.registry import open_image

    return open_image(path, variable=variable, band_axis=band_axis)
