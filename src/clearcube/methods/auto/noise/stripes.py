"""Stripes along columns and rows: an offset and a gain for each line, and steps along it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from operator import sub, truediv
from typing import NamedTuple

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, band_matmul, gathered, namespace, to_host
from clearcube.engine.threads import add, combined, even_slices, parallel_map
from clearcube.methods.auto.moments import SHORTEST_LINE
from clearcube.methods.auto.noise.lines import Jumps, scene_part, separate, striped_bands, tempered
from clearcube.methods.auto.noise.segments import find_stepped, fit_steps
from clearcube.methods.auto.spatial.windows import along
from clearcube.methods.auto.subspace import Subspace

FEWEST_LINES = 8
LEAST_OFFSET_MASS, LEAST_GAIN_MASS = 1e-3, 4.0
# Lines are searched for steps in about this many pieces, of at least this length.
PIECES, SHORTEST_PIECE = 8, 8
# A line's own scene is refitted on this many directions; the pixel fits look after any others.
SCENE_DIRECTIONS = 12
# Stripes of a lower mean square than this, in sigmas, hardly touch the result.
MARKED = 0.005


class Stripes(NamedTuple):
    """A kind of stripe that was found."""

    kind: str
    axis: int
    marked: bool = True
    """Whether they are strong enough to be worth estimating again."""

    def __str__(self) -> str:
        return f"{self.kind} stripes along {('columns', 'rows')[self.axis]}"


@dataclass(frozen=True)
class Fitted:
    """Centred values with their stripes, and a fit to them: scene = coefficients · basisᵀ."""

    striped: Array
    coefficients: Array
    weight: Array
    subspace: Subspace

    def parts(self, where: tuple[slice, ...]) -> tuple[Array, Array, Array]:
        """The residual, the scene and the weight of some rows or columns."""
        rank = self.coefficients.shape[2]
        scene = band_matmul(self.coefficients[*where, ...], self.subspace.basis[:, :rank].T)
        return self.striped[*where, ...] - scene, scene, self.weight[*where, ...]


class LineSums(NamedTuple):
    """Sums along each line, (lines, bands), with w the weight, r the residual and s the centred scene."""

    w: np.ndarray
    wr: np.ndarray
    ws: np.ndarray
    wrs: np.ndarray
    wss: np.ndarray


class JumpSums(NamedTuple):
    """Sums along each pair of adjacent lines, with d the jump in the coefficients and c its calmness."""

    c: np.ndarray
    cd: np.ndarray
    squared_error: np.ndarray


class Detectors(NamedTuple):
    """stripe = offset + gain · centred scene, each (lines, bands) or None if zero."""

    offset: np.ndarray | None = None
    gain: np.ndarray | None = None

    def undone(self, centred: Array, axis: int) -> Array:
        """Centred values without these stripes along their `axis`."""
        for part, undo in ((self.offset, sub), (None if self.gain is None else 1 + self.gain, truediv)):
            if part is not None:
                centred = combined(undo, centred, asarray_like(centred, np.expand_dims(part, axis)))
        return centred

    def power(self, sums: LineSums, sigma: np.ndarray) -> float:
        """Their mean square, in sigmas."""
        squares = [
            part**2 * size for part, size in zip(self, (sums.w, sums.wss), strict=True) if part is not None
        ]
        return float(np.sum(sum(squares) / sigma**2) / (sums.w.sum() + 1e-6))

    def kinds(self, axis: int) -> list[Stripes]:
        return [Stripes(name, axis) for name in self._fields if getattr(self, name) is not None]


def remove_stripes(fitted: Fitted, axes: Iterable[int]) -> tuple[Array, frozenset[Stripes]]:
    """The centred values without their stripes along these axes, and the kinds of stripe that they had."""
    kinds = []
    for axis in (axis for axis in axes if has_lines(fitted.striped.shape, axis)):
        pieces = sum_pieces(fitted, axis)
        sums = whole_lines(pieces, fitted.subspace.sigma)
        jumps = sum_jumps(fitted, axis) if _any_offsets(sums, fitted.subspace) else None
        detectors = fit_detectors(sums, jumps, fitted.subspace)
        steps = _find_steps(pieces, detectors, fitted, axis)
        found = detectors.kinds(axis) + ([] if steps is None else [Stripes("partial", axis)])
        marked = steps is not None or detectors.power(sums, fitted.subspace.sigma) > MARKED
        kinds += [stripes._replace(marked=marked) for stripes in found]
        cleaned = detectors.undone(fitted.striped if steps is None else fitted.striped - steps, axis)
        fitted = replace(fitted, striped=cleaned)
    return fitted.striped, frozenset(kinds)


def has_lines(shape: tuple[int, ...], axis: int) -> bool:
    """Whether the lines along `axis` are long and many enough to show stripes."""
    return shape[axis] >= SHORTEST_LINE and shape[1 - axis] >= FEWEST_LINES


def sum_pieces(fitted: Fitted, axis: int) -> list[LineSums]:
    """The sums over consecutive pieces of the lines that run along `axis`."""
    xp = namespace(fitted.striped)

    def sum_piece(piece: slice) -> LineSums:
        r, s, w = fitted.parts((slice(None),) * axis + (piece,))
        wr, ws = w * r, w * s
        return LineSums(*(to_host(xp.sum(part, axis=axis)) for part in (w, wr, ws, wr * s, ws * s)))

    length = fitted.striped.shape[axis]
    return parallel_map(sum_piece, even_slices(length, max(1, min(PIECES, length // SHORTEST_PIECE))))


def whole_lines(pieces: list[LineSums], sigma: np.ndarray) -> LineSums:
    """The sums over whole lines, less any one piece that is unlike all others: a target is no stripe."""
    whole = reduce(add, pieces)
    if len(pieces) < 4:
        return whole
    mean = whole.wr / (whole.w + 1e-6)
    oddness = np.stack([(piece.wr - mean * piece.w) ** 2 / (piece.w + 1e-6) for piece in pieces])
    odd = (oddness > 0.7 * oddness.sum(axis=0)) & (oddness > 25 * sigma**2)
    if not odd.any():
        return whole
    return reduce(
        add, (LineSums(*(part * ~gone for part in piece)) for piece, gone in zip(pieces, odd, strict=True))
    )


def sum_jumps(fitted: Fitted, axis: int) -> JumpSums:
    """Robust sums of the differences between adjacent lines, in which the scene's calm parts count most."""
    xp = namespace(fitted.coefficients)
    rank = min(fitted.subspace.rank, SCENE_DIRECTIONS)
    images = fitted.coefficients[:, :, :rank]
    there = xp.astype(band_matmul(fitted.weight, np.ones((fitted.weight.shape[2], 1))) > 0, images.dtype)
    jump = along(images, 1 - axis, 1, None) - along(images, 1 - axis, 0, -1)
    calm = both = along(there, 1 - axis, 1, None) * along(there, 1 - axis, 0, -1)
    for _ in range(2):
        error = jump - xp.sum(calm * jump, axis=axis, keepdims=True) / (
            xp.sum(calm, axis=axis, keepdims=True) + 1e-9
        )
        calm = both / (1 + band_matmul(error * error, np.ones((rank, 1))) / (2 * rank + 8))
    return JumpSums(*(to_host(xp.sum(part, axis=axis)) for part in (calm, calm * jump, (calm * error) ** 2)))


def fit_detectors(sums: LineSums, jumps: JumpSums | None, subspace: Subspace) -> Detectors:
    """The offset and gain of each line, as far as there is evidence for them."""
    sigma, mass = subspace.sigma.astype(np.float32), sums.w + 1e-6
    residual, scene = sums.wr / mass, sums.ws / mass
    spread = np.maximum(sums.wss - sums.ws * scene, 0) + 1e-6 * sigma**2
    slope = (sums.wrs - sums.wr * scene) / spread
    # The scene of a line is only as smooth along the bands as the scene as a whole.
    shapes = subspace.basis[:, : min(subspace.rank, 3)]
    shapes = shapes / np.sqrt(subspace.basis**2 @ subspace.strengths + sigma**2)[:, None]
    jagged = bool(np.sum(shapes[1:] * shapes[:-1]) < 0.5 * np.sum(shapes**2))

    precision = spread / sigma**2 * tempered(mass) / mass
    gain = offset = np.zeros_like(slope)
    if striped_bands(slope, precision).any():
        gain = np.clip(separate(slope - scene_part(slope), precision), -0.7, 2)
    if jumps is not None:
        residual, mass = (residual - gain * scene) / sigma, tempered(mass)
        residual -= (residual * mass).sum(axis=0) / mass.sum(axis=0)
        residual -= scene_part(residual)
        basis = subspace.basis[:, : jumps.cd.shape[1]] / sigma[:, None]
        calm = jumps.c + 1e-6
        variance = (2 * jumps.squared_error + 1) / calm**2 + 0.01
        offset = separate(residual, mass, basis, Jumps(jumps.cd / calm, variance), jagged=jagged) * sigma
    # A line with next to no trusted values says nothing, however far its mean may lie.
    offset, gain = offset * (sums.w > LEAST_OFFSET_MASS), gain * (sums.w > LEAST_GAIN_MASS)
    return Detectors(*(part if part.any() else None for part in (offset, gain)))


def _any_offsets(sums: LineSums, subspace: Subspace) -> bool:
    return bool(striped_bands(sums.wr / (sums.w + 1e-6) / subspace.sigma, tempered(sums.w)).any())


def _find_steps(pieces: list[LineSums], detectors: Detectors, fitted: Fitted, axis: int) -> Array | None:
    """What must be added to the whole-line stripes of the lines that have steps."""
    if len(pieces) < 3:
        return None
    sigma = fitted.subspace.sigma.astype(np.float32)
    offset, gain = (np.zeros_like(pieces[0].w) if part is None else part for part in detectors)
    sums = np.stack([piece.wr - gain * piece.ws for piece in pieces]) / sigma
    masses = np.stack([piece.w for piece in pieces]) + 1e-6
    precision = tempered(masses)
    stepped = find_stepped(sums * (precision / masses), precision)
    if stepped is None:
        return None

    line, band = np.nonzero(stepped)
    shape = fitted.striped.shape
    along_line = np.arange(shape[axis])
    pixels = along_line * shape[1] + line[:, None] if axis == 0 else line[:, None] * shape[1] + along_line
    places = pixels * shape[2] + band[:, None]
    r, s, w = (gathered(part, places) for part in fitted.parts(()))
    level = sigma[band, None]
    steps = np.zeros(fitted.striped.size, dtype=np.float32)
    steps[places] = fit_steps((r - gain[line, band, None] * s) / level, w) * level - offset[line, band, None]
    return asarray_like(fitted.striped, steps.reshape(shape))
