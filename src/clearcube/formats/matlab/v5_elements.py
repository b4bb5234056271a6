"""Replace one array's values in a MATLAB v5 file, and keep every other byte.

Loading and saving with SciPy would lose objects, strings, tables and function handles. The file is a run of
elements, each a tag (type, length) and its data; an array's is more elements: flags, size, name, content.
"""

import struct
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.io.matlab import varmats_from_mat

HEADER_BYTES, SUBSYSTEM_AT = 128, 116
CONTENT, FIRST_FIELD = 3, 5
MATRIX, COMPRESSED, CHAR_CLASS = 14, 15, 4
DATA_TYPES = {"i1": 1, "u1": 2, "i2": 3, "u2": 4, "i4": 5, "u4": 6, "f4": 7, "f8": 9, "i8": 12, "u8": 13}

Pieces = list[bytes | memoryview]


def rewrite(
    source: Path, target: Path, name: str, route: Sequence[int], values: np.ndarray, texts: Mapping[str, str]
) -> None:
    """Copy `source`, with `values` for the element at `route` in the variable `name`, and with `texts`."""
    with source.open("rb") as old, target.open("wb") as new:
        new.write(header := old.read(HEADER_BYTES))
        order, trailer = "<" if header.endswith(b"IM") else ">", None
        for found, variable in varmats_from_mat(old):
            element = memoryview(variable.getvalue())[HEADER_BYTES:]
            if not found:
                trailer = element
            elif found == name and struct.unpack_from(f"{order}I", element) == (COMPRESSED,):
                pieces = _spliced(memoryview(zlib.decompress(element[8:])), route, values, order)
                packer = zlib.compressobj()
                new.writelines(_tagged(COMPRESSED, [*map(packer.compress, pieces), packer.flush()], order))
            elif found not in texts:
                new.writelines(_spliced(element, route, values, order) if found == name else [element])
        for key, text in texts.items():
            new.writelines(_text(key, text, order))
        if trailer is not None:
            # Objects keep their data in a last element without a name, which the header points to.
            moved = new.tell()
            new.write(trailer)
            new.seek(SUBSYSTEM_AT)
            new.write(struct.pack(f"{order}Q", moved))


def _child(matrix: bytes | memoryview, index: int, order: str) -> slice:
    start = stop = 8
    for _ in range(index + 1):
        kind, length = struct.unpack_from(f"{order}II", matrix, stop)
        # Up to four bytes of data sit in the tag itself, with their length in the type's upper half.
        start, stop = stop, stop + (8 if kind >> 16 else 8 + length + -length % 8)
    return slice(start, stop)


def _spliced(element: memoryview, route: Sequence[int], values: np.ndarray, order: str) -> Pieces:
    if not route:
        return _numbers(values, order)
    child = _child(element, route[0], order)
    inner = _spliced(element[child], route[1:], values, order)
    return _tagged(MATRIX, [element[8 : child.start], *inner, element[child.stop :]], order)


def _tagged(kind: int, pieces: Pieces, order: str) -> Pieces:
    length = sum(map(len, pieces))
    if length >= 2**32:
        raise ValueError("the cube is too large for MATLAB v5; save the input with -v7.3")
    return [struct.pack(f"{order}II", kind, length), *pieces]


def _numbers(values: np.ndarray, order: str) -> Pieces:
    code = values.dtype.str[1:]
    data = values.astype(order + code, copy=False).reshape(-1).view(np.uint8).data
    return [*_tagged(DATA_TYPES[code], [data], order), bytes(-len(data) % 8)]


def _text(name: str, text: str, order: str) -> Pieces:
    # ASCII, since readers disagree on other text in this version.
    letters = np.frombuffer(text.encode("ascii", errors="backslashreplace"), "u1").astype("u2")
    flags, size = np.array([CHAR_CLASS, 0], "u4"), np.array([1, letters.size], "i4")
    parts = flags, size, np.frombuffer(name.encode(), "i1"), letters
    return _tagged(MATRIX, [piece for part in parts for piece in _numbers(part, order)], order)
