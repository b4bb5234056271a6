"""GeoTIFF, plain TIFF and stacks of pages."""
