"""The default method. `docs/auto.md` states its model; each term has a file.

subspace, band_noise   the scene's spectra, and the noise between bands
pixel_noise            the noise across the image
sensor, faults         values that are stuck or dead, and the law of those that stray
gaps, strays, repair   finding and imputing them
rare, fields, pardon   the strays that are scene
stripes/               offsets and gains along lines
prior/                 what neighbouring pixels say of each other
check                  the safeguard
fit, start, sweep      learning these from a sample
cube, survey, steps    applying them to strips, or to the swath that holds data
pictures/              the model for few bands
"""

import numpy as np

from clearcube.engine.arrays import to_host
from clearcube.engine.contract import Method, Model, Request, Strip
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.fit import fit_cube
from clearcube.methods.auto.pictures import fit_picture
from clearcube.methods.unchanged import Unchanged


def fit_auto(sample: Strip, request: Request) -> Model:
    """The model of a cube or of a picture. It is fitted on the host, wherever the sample is."""
    bands = sample.values.shape[2]
    if request.rank is not None and request.rank > bands:
        raise ValueError(f"rank must be at most the number of usable bands, {bands}; got {request.rank}")
    sample = Strip(to_host(sample.values), None if sample.missing is None else to_host(sample.missing))
    cube = fit_cube(sample, request) if bands >= c.FEWEST_CUBE_BANDS else None
    if bands >= c.MANY_BANDS:
        return cube or Unchanged.of(bands, "no noise that can be told from the scene")
    picture = fit_picture(sample, request)
    if cube is None or not cube.mixture.judges or (spare := bands - cube.subspace.rank) < c.SPARE_WITNESSES:
        return picture
    witnessed = spare >= max(bands / 2, c.FEWEST_WITNESSES)
    if picture.pyramid is None:
        return cube if witnessed else picture
    # Each model's noise includes the scene and the faults that it cannot explain.
    most = c.LOUDER_THAN_PICTURE if witnessed else 1 / c.LOUDER_THAN_PICTURE
    return cube if np.mean(cube.noise / picture.noise) <= most else picture


METHOD = Method(fit_auto, options=("keep", "steps", "strength", "noise"), halo=c.HALO)
