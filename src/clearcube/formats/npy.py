"""NumPy's .npy: the values alone."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO

from numpy.lib import format as npy_format

from clearcube.formats.axes import orient
from clearcube.formats.checks import check_length, check_size
from clearcube.formats.image import Image, ReadRequest
from clearcube.formats.metadata import Metadata
from clearcube.formats.request import WriteRequest
from clearcube.formats.stores import INTERLEAVES, Oriented, Raw, Store, reversed_axes


class NpyImage(Image):
    format = "NumPy"

    def _open(self, source: ReadRequest) -> None:
        source.refuse_choices(self.format, "--band-axis")
        file = self._keep(source.path.open("rb"))
        old = npy_format.read_magic(file) == (1, 0)
        read_header = npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0
        self.file_shape, self.fortran, dtype = read_header(file)
        axes, self.notes = orient(self.file_shape, source.band_axis, unlabelled="last")
        self.axes = reversed_axes(axes, len(self.file_shape)) if self.fortran else axes
        raw = Raw(file, file.tell(), self.file_shape[:: -1 if self.fortran else 1], dtype)
        store = Oriented(raw, self.axes)
        check_size(store.shape, dtype)
        check_length(source.path.stat().st_size, file.tell() + math.prod(store.shape) * dtype.itemsize)
        self._hold(store, Metadata())


@contextmanager
def write(request: WriteRequest) -> Iterator[Store]:
    like, path = request.like, request.claim(request.path)
    request.require_room()
    shape: tuple[int, ...] = request.shape
    axes, fortran, dtype = INTERLEAVES["bip"], False, request.dtype
    if isinstance(like, NpyImage) and request.holds != "factors":
        shape, axes, fortran = like.file_shape, like.axes, like.fortran
        dtype = dtype.newbyteorder(like.store.dtype.byteorder)
    else:
        request.carry()
    header = BytesIO()
    npy_format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": fortran, "shape": shape})
    with path.open("wb") as file:
        yield Oriented(Raw(file, header.tell(), shape[:: -1 if fortran else 1], dtype), axes)
        # Last, so that what a killed run leaves is no .npy file.
        file.seek(0)
        file.write(header.getvalue())
