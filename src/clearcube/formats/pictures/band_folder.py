"""A folder of one grey image per band, in the natural order of their names."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from clearcube.formats.checks import spelled
from clearcube.formats.image import Image, ReadRequest
from clearcube.formats.metadata import Metadata, from_band_names, listed, per_band
from clearcube.formats.output import create
from clearcube.formats.registry import ADAPTERS, open_image
from clearcube.formats.request import WriteRequest
from clearcube.formats.sidecars import sidecars_of
from clearcube.formats.stores import Box, Stacked, Store

PICTURES = ("png", "jpeg", "geotiff")
NUMBER = r"(\d+(?:\.\d+)?)"


class BandFolderImage(Image):
    format = "band folder"

    def _open(self, source: ReadRequest) -> None:
        source.refuse_choices("a folder of bands", "--variable")
        paths = [path for path in source.path.absolute().iterdir() if not path.name.startswith(".")]
        self.files = tuple(sorted((path for path in paths if path.is_file()), key=_natural))
        self.bands = _series(self.files, source.variable)
        self.others = sorted(set(self.files) - _with_sidecars(self.bands))
        self.folders = sorted(path.name for path in paths if path.is_dir())
        if skipped := [path.name for path in self.others if _is_picture(path)]:
            self.notes += tuple(listed("images that are not taken for bands", skipped))
        parts, described, self._places = [], [], set()
        for path in self.bands:
            with open_image(path) as band:
                parts.append(_Band(path, band))
                described.append(band.metadata)
                self._places.add(band.georeference())
                _check_alike(parts[-1], parts[0], band)
        self._first = self._keep(open_image(self.bands[0]))
        alpha = self._first.alpha.store if self._first.alpha else None
        self._place = self._first.georeference() if len(self._places) == 1 else None
        self._hold(Stacked(parts), _joined(described, self.bands), alpha=alpha)

    def extras(self) -> list[str]:
        places = ["georeferencing, which differs between the bands"] * (len(self._places) > 1)
        others = listed("other files", [path.name for path in self.others] + self.folders)
        return [*self._first.extras(), *places, *others]


class _Band:
    """One image, opened only while it is read or written, and always whole: a folder can hold thousands."""

    def __init__(self, path: Path, like: Image | WriteRequest, target: Path | None = None) -> None:
        """With a `target`, it writes that file in the likeness of `path`."""
        self.path, self.dtype, self.like, self.target = path, like.dtype, like, target
        self.shape: tuple[int, ...] = (*like.shape[:2], 1)
        self.chunks: tuple[int, ...] = self.shape

    def __getitem__(self, box: Box) -> np.ndarray:
        with open_image(self.path) as band:
            values = band[:]
        if (values[..., 1:] != values[..., :1]).any():
            raise ValueError(f"{self.path.name} is in colour; each band must be a grey image")
        return values[..., :1]

    def __setitem__(self, box: Box, values: np.ndarray) -> None:
        request = self.like
        assert isinstance(request, WriteRequest) and self.target
        added = (request.metadata.history or "").removeprefix(request.like.metadata.history or "").strip()
        options: Any = {"dtype": self.dtype, "nodata": request.metadata.nodata, "holds": request.holds}
        with open_image(self.path) as band, create(self.target, band, provenance=added, **options) as writer:
            writer.write(0, np.broadcast_to(values, band.shape))
        request.dropped += writer.dropped


@contextmanager
def write(request: WriteRequest) -> Iterator[Store]:
    like = request.like
    assert isinstance(like, BandFolderImage)
    if request.holds == "factors":
        raise ValueError("factors have no folder of bands to go in; end the name with .tif or .hdr")
    names = [_output_name(path, request.dtype) for path in like.bands]
    others = like.others if request.faithful else []
    known = _with_sidecars([request.path / name for name in (*names, *(path.name for path in others))])
    if request.path.is_dir() and not set(request.path.iterdir()) <= known:
        raise FileExistsError("it is a folder of other files, which --force never replaces")
    folder = request.stage.claim(request.path, folder=True)
    folder.mkdir()
    for path in others:
        shutil.copyfile(path, folder / path.name)
    request.dropped += listed("folders", like.folders)
    yield Stacked([_Band(path, request, folder / name) for path, name in zip(like.bands, names, strict=True)])


def _output_name(band: Path, dtype: np.dtype) -> str:
    """The band's own name, unless its format is lossy or lacks the type."""
    kind = ADAPTERS[band.suffix.lower()]
    if kind != "geotiff" and dtype not in (np.uint8, np.uint16):
        return f"{band.stem}.tif"
    return f"{band.stem}.png" if kind == "jpeg" else band.name


def _with_sidecars(bands: list[Path]) -> set[Path]:
    return {*bands, *(sidecar for band in bands for sidecar in sidecars_of(band).values())}


def _is_picture(path: Path) -> bool:
    return ADAPTERS.get(path.suffix.lower()) in PICTURES


def _natural(path: Path) -> list[str | float]:
    return [float(part) if odd % 2 else part for odd, part in enumerate(re.split(NUMBER, path.stem.lower()))]


def _series(paths: tuple[Path, ...], pattern: str | None) -> list[Path]:
    """The images that match `pattern`, or else the one series whose names differ only in their numbers."""
    pictures = [path for path in paths if _is_picture(path) and path.match(pattern or "*")]
    if not pictures:
        raise ValueError(f"it is a folder with no {pattern or 'PNG, TIFF or JPEG'} images, and no Zarr store")
    groups = defaultdict(list)
    for path in pictures:
        groups[re.sub(NUMBER, "*", path.name)].append(path)
    series = {name: group for name, group in groups.items() if len(group) > 1}
    if pattern is not None or not series:
        return pictures
    if len(series) > 1:
        choices = ", ".join(f"'{name}' ({len(group)} images)" for name, group in series.items())
        raise ValueError(f"it holds several series; choose with --variable (variable=) among {choices}")
    (name,) = series
    # Sentinel-2's B8A belongs among B01 to B12; a preview such as scene_RGB does not.
    numbered = f"{NUMBER}[a-zA-Z]?".join(map(re.escape, name.split("*")))
    return [path for path in pictures if re.fullmatch(numbered, path.name)]


def _check_alike(part: _Band, first: _Band, band: Image) -> None:
    if band.shape[2] not in (1, 3):
        raise ValueError(f"{part.path.name} has {band.shape[2]} bands; each band must be a grey image")
    if (part.shape, part.dtype) != (first.shape, first.dtype):
        this, that = (f"{one.path.name} is {spelled(one.shape[:2])} {one.dtype}" for one in (part, first))
        raise ValueError(f"{this}, but {that}; choose the bands with a pattern, as in --variable 'band_*'")


def _joined(bands: list[Metadata], paths: list[Path]) -> Metadata:
    if len({str(band.nodata) for band in bands}) > 1:
        raise ValueError("its images declare different no-data values")
    lists: dict[str, Any] = {}
    for name, neutral in {"wavelengths": "", "fwhm": "", "good_bands": 1, "scales": 1, "offsets": 0}.items():
        values = [neutral if vars(band)[name] is None else vars(band)[name][0] for band in bands]
        lists[name] = per_band(values, len(bands)) if any(name in band.present() for band in bands) else None
    named = from_band_names([path.stem for path in paths], len(paths))
    return replace(bands[0], **lists, band_names=None).completed(named)
