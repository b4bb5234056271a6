"""Users' files in and out. Whatever the file's layout, a cube is (rows, cols, bands) outside this package.

Each format has an adapter module, with a reader that gives an `Image` and with `write(request)`, a context
manager that yields the `Store` to fill. `registry` says which adapter a file or an output's name calls for.
"""

from clearcube.formats.image import Image
from clearcube.formats.output import Writer, create
from clearcube.formats.registry import open_image as open

__all__ = ["Image", "Writer", "create", "open"]
