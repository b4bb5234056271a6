"""Seeded noise for experiments: `add_noise(cube, "mixture")`, or `add_noise(cube, Photon() + Stripes())`."""

from clearcube.simulate.apply import add_noise
from clearcube.simulate.cases import CASES
from clearcube.simulate.models import (
    BandGaussian,
    Correlated,
    DeadLines,
    Gaussian,
    Impulses,
    Photon,
    Stripes,
    Uniform,
)
from clearcube.simulate.noise import Mixture, Noise
from clearcube.simulate.products import (
    DetectorGains,
    ObliqueStripes,
    Panels,
    Poisson,
    Resampled,
    UnevenDetectors,
)

__all__ = [
    "CASES",
    "BandGaussian",
    "Correlated",
    "DeadLines",
    "DetectorGains",
    "Gaussian",
    "Impulses",
    "Mixture",
    "Noise",
    "ObliqueStripes",
    "Panels",
    "Photon",
    "Poisson",
    "Resampled",
    "Stripes",
    "UnevenDetectors",
    "Uniform",
    "add_noise",
]
