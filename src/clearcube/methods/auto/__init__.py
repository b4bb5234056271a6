"""The default method: a low-rank scene, a learned mixture of noise, and a spatial prior.

screen    sets aside stuck, dead and saturated values
fit       learns the subspace and the noise of a cube from a sample
settle    weighs each value, solves each pixel and takes out stripes
images    passes the coefficient images through the spatial prior
guard     gives back what was real but rare
cube and picture join these steps, for many bands and for few.
"""

from dataclasses import replace

import numpy as np

from clearcube.engine.arrays import Array, namespace
from clearcube.engine.contract import Finding, Method, Model, Request, Restored, Strip
from clearcube.methods.auto.cube import CubeModel, learn_cube
from clearcube.methods.auto.noise.picture import estimate_noise
from clearcube.methods.auto.picture import learn_picture
from clearcube.methods.auto.screen import Screened, Sensor, screen
from clearcube.methods.auto.settle import Settled, observed
from clearcube.methods.unchanged import Unchanged

# Between these numbers of bands, the data decide whether the scene has a low rank.
FEWEST_CUBE_BANDS, MOST_PICTURE_BANDS = 6, 20
# It has, if the low rank leaves no band more than this many times the noise that shows between pixels.
LOW_RANK_LEFTOVER = 1.2
FEWEST_VALUES = 24


def fit(sample: Strip, request: Request) -> tuple[Model, Restored | None]:
    """Fit the sample, and denoise it too if it is the whole scene."""
    bands = sample.values.shape[2]
    if request.rank is not None and request.rank > bands:
        raise ValueError(f"rank must be at most the number of usable bands, {bands}; got {request.rank}")
    whole = tuple(sample.values.shape) == request.scene_shape
    if not (whole and _lies_on_its_side(sample.values)):
        return _fit(sample, request, whole=whole)
    model, restored = _fit(Strip(_turned(sample.values), _turned(sample.missing)), request, whole=True)
    words = {"rows": "columns", "columns": "rows"}
    findings = tuple(
        Finding(" ".join(words.get(word, word) for word in found.kind.split())) for found in model.findings
    )
    if restored is not None:
        restored = Restored(_turned(restored.values), _turned(restored.replaced), _turned(restored.saturated))
    return replace(model, findings=findings), restored


def _fit(sample: Strip, request: Request, *, whole: bool) -> tuple[Model, Restored | None]:
    bands = sample.values.shape[2]
    screened = screen(sample, Sensor.of(sample, request.units))
    unchanged = Unchanged.of(bands, "no noise that can be told from the scene"), None
    if np.median(screened.valid_counts) < FEWEST_VALUES:
        return unchanged

    if bands >= FEWEST_CUBE_BANDS:
        cube, seen, state = learn_cube(screened, request)
        if bands > MOST_PICTURE_BANDS or _suits_few_bands(cube, seen, state):
            return cube, cube.restore(seen, state, refit=True) if whole else None

    learned = learn_picture(screened, request)
    if learned is None:
        return unchanged
    picture, filled, trust = learned
    return picture, picture.restore(screened, filled, trust) if whole else None


def _suits_few_bands(cube: CubeModel, screened: Screened, state: Settled) -> bool:
    """Whether the low rank explains the scene, and does more for it than the model of a picture would."""
    between_pixels = estimate_noise(observed(state, cube.band_mixture.boost), screened.present)
    if between_pixels is None:
        return True
    # Few bands are poor judges of each other's impulses, but only they can tell stripes from scene.
    needed = not cube.band_mixture.has_outliers or any(stripes.marked for stripes in state.stripes)
    return needed and bool((cube.subspace.sigma < LOW_RANK_LEFTOVER * between_pixels[0]).all())


def _lies_on_its_side(values: Array) -> bool:
    """True for just one of a scene and its transpose. Both are then processed alike, down to their ties."""
    rows, cols, bands = values.shape
    if rows != cols:
        return rows < cols
    xp, band = namespace(values), values[:, :, bands // 2]
    return bool(xp.sum(xp.abs(band[1:, :] - band[:-1, :])) > xp.sum(xp.abs(band[:, 1:] - band[:, :-1])))


def _turned(cube: Array | None) -> Array:
    if cube is None:
        return None
    xp = namespace(cube)
    rows, cols, bands = cube.shape
    return xp.reshape(xp.reshape(xp.permute_dims(cube, (1, 0, 2)), (-1,)), (cols, rows, bands))


METHOD = Method(fit, options=("keep",), halo=4, surveys=True)
