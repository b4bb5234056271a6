"""The evidence as the layers of one map: overviews below, and full-resolution parts on top."""

import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from clearcube.report.evidence import MISSING, Cutout, Evidence, Observer
from clearcube.report.packing import LINEAR_STEPS, pack

# A band's noise spans this many steps, which takes about this many bits a value. Spare room buys more.
NOISE_STEPS, USUAL_BITS, MOST_HALVINGS = 8, 20, 6
# Column means are this many times finer.
PROFILE_STEPS = 16
# The steps in half the range of a band that has no noise.
RANGE_STEPS = 512
REASONS = {
    "most_removed": "Much was removed here",
    "most_changed_pixel": "One pixel changed much here",
    "largest_fault": "A large fault was rebuilt here",
}


class Layer(NamedTuple):
    role: str
    cutout: Cutout
    bands: np.ndarray
    extras: dict[str, Any]


def joined(cutouts: list[Cutout]) -> Cutout:
    """Cutouts of the same columns, one under another."""
    first, last = cutouts[0], cutouts[-1]
    arrays = (np.concatenate(parts) for parts in list(zip(*cutouts, strict=True))[2:])
    return Cutout(range(first.rows.start, last.rows.stop, first.rows.step), first.cols, *arrays)


def packed_layers(
    observer: Observer, evidence: Evidence, overview: Cutout, noise: np.ndarray, *, integers: bool, room: int
) -> str:
    """The layers as JSON of at most `room` characters. Integers are exact if they fit."""
    layers = list(_layers(observer, evidence, overview))
    thinned = np.s_[:: max(1, overview.after[..., 0].size // 1000)]
    after, flags = (array.reshape(-1, noise.size)[thinned] for array in (overview.after, overview.flags))
    present = np.ma.masked_array(after.astype(np.float64), flags == MISSING)
    middle = np.ma.sort(present, axis=0)[present.count(axis=0) // 2, np.arange(noise.size)].filled(0)
    spread = (np.abs(present - middle).max(axis=0) / RANGE_STEPS).filled(0)
    unit = np.select(
        [noise > 0, spread > 0, middle != 0], [noise, spread, np.abs(middle) / RANGE_STEPS**2], 1
    )
    # A value has two codes, so halving the steps costs it two bits; a character holds six.
    values = sum(layer.cutout.after.size for layer in layers)
    halvings = np.clip((6 * room // values - USUAL_BITS) // 2, 0, 0 if integers else MOST_HALVINGS)
    fine = 2 ** np.floor(np.log2(unit / NOISE_STEPS) - halvings)
    step = np.where(spread * RANGE_STEPS < LINEAR_STEPS, 1, fine.clip(1)) if integers else fine
    while True:
        records = []
        for role, cutout, bands, extras in layers:
            steps = (fine / PROFILE_STEPS if role == "profile" else step)[bands]
            offset = (np.round(middle[bands] / steps) * steps).astype(cutout.after.dtype)
            axes = {"rows": cutout.rows, "cols": cutout.cols}
            place = {
                name: {"start": at.start, "step": at.step, "count": len(at)} for name, at in axes.items()
            }
            records.append({"role": role, "bands": bands, **place, **extras, **pack(cutout, offset, steps)})
        text = json.dumps(records, default=np.ndarray.tolist)
        if len(text) <= room:
            return text
        doublings = math.ceil(3 * (len(text) - room) / values)
        if (step >= fine).all():
            fine = fine * 2**doublings
        step = np.maximum(step, np.minimum(step * 2**doublings, fine))


def _layers(observer: Observer, evidence: Evidence, overview: Cutout) -> Iterator[Layer]:
    every = np.arange(observer.shape[2])
    yield Layer("overview", overview, every, {})
    if evidence.sharp:
        yield Layer("sharp", joined(evidence.sharp), observer.sharp_bands, {})
    places = set()
    for reason, shortlist in evidence.windows._asdict().items():
        for window in shortlist.cutouts:
            if window[:2] not in places:
                places.add(window[:2])
                yield Layer("window", window, every, {"reason": REASONS[reason]})
    if pixels := evidence.faults.cutouts:
        stack = joined(pixels)._replace(rows=range(len(pixels)))
        yield Layer("faults", stack, every, {"pixels": [(pixel.rows[0], pixel.cols[0]) for pixel in pixels]})
    count, after, removed = evidence.column_sums[:, None]
    with np.errstate(invalid="ignore", over="ignore"):
        means = (after + removed * observer.unit) / count, after / count
    flags = (MISSING * ~np.isfinite(means[0])).astype(np.uint8)
    yield Layer("profile", Cutout(range(1), observer.columns, *means, flags), every, {})
