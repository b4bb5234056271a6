"""Map coordinates, carried between formats. GDAL translates to and from ENVI's spelling."""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clearcube.formats.envi.header import Header

ENVI_KEYS = ("map info", "projection info", "coordinate system string")


@dataclass(frozen=True)
class Georeference:
    crs: str | None  # WKT, or "EPSG:code"
    transform: tuple[float, ...]  # from pixel corners to the map, in GDAL's order

    def for_rasterio(self) -> dict[str, Any]:
        from rasterio.transform import Affine

        return {"crs": self.crs, "transform": Affine.from_gdal(*self.transform)}


@contextmanager
def quietly() -> Iterator[None]:
    """rasterio warns of every picture that is not on a map."""
    from rasterio.errors import NotGeoreferencedWarning

    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        yield


def as_wkt(crs: str) -> str:
    from rasterio.crs import CRS

    return CRS.from_user_input(crs).to_wkt()


def of_dataset(dataset: Any) -> Georeference | None:
    if dataset.transform.is_identity and not dataset.crs:
        return None
    return Georeference(dataset.crs.to_wkt() if dataset.crs else None, dataset.transform.to_gdal())


def from_envi(header: Header) -> Georeference | None:
    if "map info" not in header:
        return None
    import rasterio

    pixel = Header()
    pixel.update({"samples": 1, "lines": 1, "bands": 1, "data type": 1, "interleave": "bsq"})
    pixel.update({key: header[key] for key in ENVI_KEYS if key in header})
    with tempfile.TemporaryDirectory() as folder, quietly():
        Path(folder, "pixel.hdr").write_bytes(pixel.render())
        Path(folder, "pixel.img").write_bytes(bytes(2))
        with rasterio.open(Path(folder, "pixel.img")) as dataset:
            return of_dataset(dataset)


def to_envi(place: Georeference) -> dict[str, str]:
    import rasterio

    with tempfile.TemporaryDirectory() as folder, quietly():
        rasterio.open(
            Path(folder, "pixel.img"), "w", "ENVI", 1, 1, 1, dtype="uint8", **place.for_rasterio()
        ).close()
        header = Header.read(Path(folder, "pixel.hdr"))
    return {key: header[key] for key in ENVI_KEYS if key in header}
