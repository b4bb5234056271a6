"""Put back a band's faults if they are not independent: a subspace that lacks them would confirm itself."""

from functools import reduce

import numpy as np

from clearcube.engine.reductions import pixel_count
from clearcube.engine.scatter import put_pixels, take_pixels
from clearcube.engine.threads import add, blocks, parallel_map
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.repair import Projection, Repaired
from clearcube.methods.auto.sensor import filled_blocks


def pardon(seen: Projection, valid: np.ndarray) -> bool:
    """In place. Says whether any band was pardoned."""
    if (repaired := seen.repaired) is None or not repaired.faults.any():
        return False
    places, measured, faults, _ = repaired
    bands = _follow_the_scene(seen, repaired, valid) | _fill_fields(repaired, valid)
    if bands.any():
        put_pixels(
            seen.spectra, places, np.where(faults & bands, measured, take_pixels(seen.spectra, places))
        )
        faults &= ~bands
    return bool(bands.any())


def _follow_the_scene(seen: Projection, repaired: Repaired, valid: np.ndarray) -> np.ndarray:
    """The bands whose strays a linear function of the coefficients explains."""
    places = repaired.places
    strays = (repaired.measured - take_pixels(seen.spectra, places)).clip(-c.WILD, c.WILD)
    strays *= repaired.faults & valid.ravel()[places, None]

    def squares(rows: slice) -> np.ndarray:
        counted = valid[rows, :, None]
        scene = np.concatenate([counted, seen.coefficients[rows] * counted], axis=2).reshape(counted.size, -1)
        return (scene.T @ scene).astype(np.float64)

    moments = reduce(add, parallel_map(squares, blocks(seen.coefficients)))
    along = np.insert(take_pixels(seen.coefficients, places), 0, 1, axis=1).T @ strays
    moments += np.diag(1e-5 * np.diag(moments) + 1e-30)
    explained = np.sum(along * np.linalg.solve(moments, along), axis=0)
    return explained > c.SYSTEMATIC * np.einsum("pb,pb->b", strays, strays) + 1e-30


def _fill_fields(repaired: Repaired, valid: np.ndarray) -> np.ndarray:
    """The bands whose faults lie side by side, and are so many that chance seems to explain a block."""
    counts = pixel_count(repaired.faults)
    if (bands := counts > c.MISLEADING_FAULTS * valid.sum()).any():
        image = np.zeros((*valid.shape, bands.sum()), bool)
        put_pixels(image, repaired.places, repaired.faults[:, bands])
        bands[bands] = pixel_count(filled_blocks(image)) > c.SYSTEMATIC * counts[bands]
    return bands
