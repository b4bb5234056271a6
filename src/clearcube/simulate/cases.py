"""The named noise cases."""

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

GREY_LEVEL = 1 / 255


def _photo_mixture(half_width: float, wide: float, narrow: float) -> Noise:
    parts = Uniform(half_width * GREY_LEVEL), Gaussian(wide * GREY_LEVEL), Gaussian(narrow * GREY_LEVEL)
    return Mixture(parts, shares=(0.2, 0.2, 0.6))


CUBE_CASES: dict[str, Noise] = {
    "iid": Gaussian(0.05),
    "noniid": BandGaussian(),
    "stripes": BandGaussian() + Stripes(),
    "deadlines": BandGaussian() + DeadLines(),
    "impulse": BandGaussian() + Impulses(),
    "mixture": BandGaussian() + Stripes() + Impulses() + DeadLines(),
}
"""Cases 1 to 6 of the mgmm paper."""

PHOTO_CASES: dict[str, Noise] = {
    "photo1": Gaussian(0.06),
    "photo2": Gaussian(30 * GREY_LEVEL),
    "photo3": _photo_mixture(5, 0.2, 0.01),
    "photo4": _photo_mixture(35, 20, 10),
}
"""Cases 1 to 4 of the ggmm paper."""

CASES: dict[str, Noise] = {
    **CUBE_CASES,
    "heavy": BandGaussian() + Stripes() + Impulses((0.5, 0.7)) + DeadLines(),
    "random_impulse": BandGaussian() + Impulses((0.1, 0.3), any_value=True),
    "photon": Photon(),
    "correlated": Correlated(),
    "quiet": Photon((30, 40), dark=0.3),
    "few_photons": Poisson(),
    "detectors": UnevenDetectors(),
    "two_levels": Panels(),
    "flat_field": DetectorGains(pedestal=0.3) + Gaussian(0.01),
    "nearest": Resampled(zoom=1.5, interpolation="nearest"),
    "bilinear": Resampled(),
    "mapped_stripes": Resampled(zoom=1) + ObliqueStripes(),
    **PHOTO_CASES,
}


def by_name(case: str) -> Noise:
    """The model of the case called `case`."""
    if case not in CASES:
        raise ValueError(f"unknown case {case!r}; choose one of {', '.join(CASES)}")
    return CASES[case]
