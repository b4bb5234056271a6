"""What a method receives and what it must give back.

A method is fitted on a sample of the scene and then applied to strips of whole rows. A small scene is its
own sample. Methods see only usable bands, in standard units: float32, centred, and of a spread near one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from clearcube.engine.arrays import Array, Progress

if TYPE_CHECKING:
    from clearcube.engine.units import Units


@dataclass(frozen=True)
class Strip:
    """Rows of a scene in standard units."""

    values: Array
    """(rows, cols, bands), zero where missing."""
    missing: Array | None = None
    """Booleans of the same shape, or None if every value is there."""
    start: int = 0
    """The scene's row at which this strip begins."""
    scene_rows: int | None = None
    """Of the whole scene, in a survey."""
    step: int = 1
    """A survey may see only one row in so many."""


@dataclass(frozen=True)
class Restored:
    """A denoised strip in standard units. Masks have the shape of `values`; None means all false."""

    values: Array
    replaced: Array | None = None
    saturated: Array | None = None
    coefficients: Array | None = None
    """The left factor U, with the strip's rows on its first axis."""
    uncertainty: Array | None = None
    """The standard deviation of each value's error, if it was wanted."""
    components: Array | None = None
    """(rows, cols, rank): the denoised component images in units of the noise, if they were wanted."""
    spares: bool = True
    """Whether it may hold values of the strip as they were, which must then come back bit for bit. If not,
    the method may have overwritten the strip's."""


STEPS = ("repair", "destripe", "denoise")
MOST_HALO = 64


@dataclass(frozen=True)
class Wanted:
    """What the caller asks of `apply`. None of it changes the fit, so a saved model takes any."""

    steps: tuple[str, ...] = STEPS
    strength: float = 1.0
    """The share of the random noise that is removed."""
    keep: np.ndarray | None = None
    """(spectra, bands): signals in standard units that must pass whole."""
    uncertainty: bool = False
    components: bool = False


@dataclass(frozen=True)
class Request:
    """What the caller asks of a fit."""

    scene_shape: tuple[int, int, int]
    """Rows, columns and usable bands of the whole scene."""
    units: Units
    """How the standard units came about."""
    tile_rows: int
    """The sample is a stack of tiles of this height, each from another place in the scene."""
    rank: int | None = None
    noise: np.ndarray | None = None
    """Each band's known root mean square noise, in standard units."""
    max_iter: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    progress: Progress | None = None
    memory: int | None = None
    """The budget in bytes, if the caller set one."""


@dataclass(frozen=True, eq=False)
class Finding:
    """A kind of noise that a fit found."""

    kind: str
    """A short phrase for the user, such as "dead lines"."""
    bands: tuple[int, ...] = ()
    """The usable bands that have it; none stands for all."""
    size: float | np.ndarray | None = None
    """For what is removed besides `Model.noise` and is not flagged as replaced, such as stripes: its root
    mean square over the whole band, in standard units. One number, or one for each of `bands`.
    The verdict allows for it."""


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """A fitted method. It is small, lives on the host and can be pickled."""

    noise: np.ndarray
    """Standard deviation of the noise in each band."""
    rank: int
    iterations: int
    converged: bool
    basis: np.ndarray | None = None
    """The right factor V, one column for each unit of rank."""
    centre: np.ndarray | float = 0.0
    """What is added to the product of the factors."""
    findings: tuple[Finding, ...] = ()
    halo: int = 0
    """Rows of context that `apply` needs, where that is more than its method's; at most `MOST_HALO`."""

    @property
    def error(self) -> np.ndarray:
        """The root mean square error expected in each denoised band, which gives the gain in the verdict.

        Unless a method knows better: the noise that a projection onto `rank` directions leaves.
        """
        return self.noise * np.sqrt(min(self.rank / max(self.noise.size, 1), 1))

    @abstractmethod
    def apply(self, strip: Strip, wanted: Wanted) -> Restored:
        """Denoise a strip. Rows within the halo of a cut edge are thrown away."""

    @abstractmethod
    def density(self, residual: np.ndarray, band: int) -> np.ndarray:
        """The fitted probability density of the noise in one band, at each value of `residual`."""

    def mixture_in(self, scale: np.ndarray) -> Any:
        """The noise mixture in the scene's units, given each usable band's scale; None if there is none."""
        return None

    def survey_step(self, rows: int, scene_rows: int) -> int:
        """Of a strip's rows, `survey` needs only one in so many."""
        return 1

    def survey(self, strip: Strip) -> Any:
        """Statistics that add over the strips of a large scene, for what a sample cannot show."""
        raise NotImplementedError

    def adapted(self, statistics: Any) -> Model:
        """This model, completed by the summed statistics of `survey`."""
        raise NotImplementedError

    def frozen(self) -> Model:
        """This model for use on other scenes: `adapted` then learns only what is one scene's own."""
        return self

    @property
    def needs_survey(self) -> bool:
        """Whether a frozen model must survey a new scene before it is applied."""
        return False


@dataclass(frozen=True)
class Method:
    """How to run one method."""

    fit: Callable[[Strip, Request], Model]
    """Fit a sample. Unless that is the whole scene, `survey` of every strip and `adapted` follow."""
    options: tuple[str, ...] = ()
    """The keyword options that it takes, besides `rank` and `max_iter`. It names "keep", "steps" and
    "strength" if `apply` heeds them in `Wanted`, and "noise" if `fit` heeds it in `Request`."""
    halo: int = 0
    """Rows of context that `apply` needs on each side of a strip. With any, the sample has square tiles."""
    working_bytes: int = 16
    """The memory that `apply` needs for each value, besides the strip and its result."""
    matrices: Callable[[Mapping[str, Any]], int] = lambda options: 16
    """How many float64 matrices of bands × bands a fit with these options holds at once."""
    common_scale: bool = False
    """Whether all bands share one scale, because the noise model pools them."""
    whole_rows_below: int = 0
    """With fewer bands than this, the sample must hold whole rows."""
