"""The default method: a low-rank scene, a learned mixture of noise, and a spatial prior.

screen    sets aside stuck, dead and saturated values
fit       learns the subspace and the noise of a cube from a sample
settle    weighs each value, solves each pixel and takes out stripes
images    passes the coefficient images through the spatial prior
guard     gives back what was real but rare
cube and picture join these steps, for many bands and for few.
"""

import numpy as np

from clearcube.engine.contract import Method, Model, Request, Strip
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


def fit(sample: Strip, request: Request) -> Model:
    """Fit the sample."""
    bands = sample.values.shape[2]
    if request.rank is not None and request.rank > bands:
        raise ValueError(f"rank must be at most the number of usable bands, {bands}; got {request.rank}")
    screened = screen(sample, Sensor.of(sample, request.units))
    unchanged = Unchanged.of(bands, "no noise that can be told from the scene")
    if np.median(screened.valid_counts) < FEWEST_VALUES:
        return unchanged

    if bands >= FEWEST_CUBE_BANDS:
        cube, seen, state = learn_cube(screened, request)
        if bands > MOST_PICTURE_BANDS or _suits_few_bands(cube, seen, state):
            return cube

    learned = learn_picture(screened, request)
    if learned is None:
        return unchanged
    return learned[0]


def _suits_few_bands(cube: CubeModel, screened: Screened, state: Settled) -> bool:
    """Whether the low rank explains the scene, and does more for it than the model of a picture would."""
    between_pixels = estimate_noise(observed(state, cube.band_mixture.boost), screened.present)
    if between_pixels is None:
        return True
    # Few bands are poor judges of each other's impulses, but only they can tell stripes from scene.
    needed = not cube.band_mixture.has_outliers or any(stripes.marked for stripes in state.stripes)
    return needed and bool((cube.subspace.sigma < LOW_RANK_LEFTOVER * between_pixels[0]).all())


METHOD = Method(fit, options=("keep",), halo=4, surveys=True)
