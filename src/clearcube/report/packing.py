"""Cutouts as compressed whole numbers, which data.js turns back into values."""

import base64
import zlib
from typing import Any

import numpy as np

from clearcube.engine.threads import parallel_map
from clearcube.report.evidence import FEW_BANDS, MISSING, Cutout

# Beyond this many steps a code grows with the logarithm, so that any finite value fits in 31 bits.
LINEAR_STEPS = 2**19


def pack(cutout: Cutout, offset: np.ndarray, step: np.ndarray) -> dict[str, Any]:
    """The result as steps from each band's `offset`, and the residual as steps from zero."""
    bands, missing = step.size, cutout.flags == MISSING
    # The likest neighbour is the band before or, among few bands, the pixel before.
    stride = 1 if bands > FEW_BANDS else bands

    def packed(name: str) -> list[str]:
        if name == "flags":
            return [_deflate(cutout.flags)]
        if name == "removed":
            return _byte_planes(_codes(cutout.before, cutout.after, step, missing))
        codes = _codes(cutout.after, offset, step, missing)
        codes[stride:] -= codes[:-stride]
        return _byte_planes(codes)

    names = ("after", "removed", "flags")
    return {
        **dict(zip(names, parallel_map(packed, names), strict=True)),
        "offset": offset,
        "step": step,
        "stride": stride,
        "linear": LINEAR_STEPS,
    }


def _codes(values: np.ndarray, origin: np.ndarray, step: np.ndarray, missing: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        steps = (values - origin.astype(values.dtype, copy=False)) / step.astype(values.dtype)
        np.copyto(steps, 0, where=missing)
        far = np.flatnonzero(~(np.abs(steps) <= LINEAR_STEPS))
        codes = np.rint(steps, out=steps).astype(np.int32).ravel()
        if far.size:
            at = np.unravel_index(far, values.shape)
            distance = np.nan_to_num(
                values[at].astype(np.float64) - np.broadcast_to(origin, values.shape)[at]
            )
            growth = 1 + np.log(np.abs(distance)) - np.log(step[at[2]] * LINEAR_STEPS)
            codes[far] = np.rint(np.sign(distance) * LINEAR_STEPS * growth)
    return codes


def _byte_planes(codes: np.ndarray) -> list[str]:
    """The sign goes to the lowest bit, so that small codes leave their upper bytes empty."""
    folded = ((codes << 1) ^ (codes >> 31)).view(np.uint32)
    planes = (int(folded.max()).bit_length() + 7) // 8
    return [_deflate((folded >> 8 * plane).astype(np.uint8)) for plane in range(planes)]


def _deflate(plane: np.ndarray) -> str:
    # Noise has no repeats to search for; run lengths and Huffman codes do as well, several times faster.
    compressor = zlib.compressobj(1, memLevel=9, strategy=zlib.Z_RLE)
    return base64.b64encode(compressor.compress(plane.tobytes()) + compressor.flush()).decode()
