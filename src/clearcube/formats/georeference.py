"""Map coordinates, carried between formats."""

import warnings
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Georeference:
    crs: str | None  # WKT, or "EPSG:code"
    transform: tuple[float, ...]  # from pixel corners to the map, in GDAL's order

    def for_rasterio(self) -> dict[str, Any]:
        from rasterio import CRS, Affine

        crs = self.crs and CRS.from_user_input(self.crs)
        return {"crs": crs, "transform": Affine.from_gdal(*self.transform)}


def open_raster(*arguments: Any, **options: Any) -> Any:
    """`rasterio.open`, without its warning for every picture that is not on a map."""
    import rasterio

    with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
        return rasterio.open(*arguments, **options)


def of_dataset(dataset: Any) -> Georeference | None:
    if dataset.transform.is_identity and not dataset.crs:
        return None
    return Georeference(dataset.crs.to_wkt() if dataset.crs else None, dataset.transform.to_gdal())
