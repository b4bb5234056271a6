"""What the papers' methods share in reading a request."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from clearcube.engine.contract import Request, Strip
from clearcube.engine.layout import DEFAULT_MEMORY, LEAST_RETAINED

MOST_COMPONENTS = 16
# For each value of the sample, once the start is over.
SAMPLE_BYTES = 16
NOT_SEPARABLE = "too small or too clean for a low rank to tell noise from scene: nothing was changed"


def components(options: Mapping[str, Any], default: int) -> int:
    """The most components that the noise mixture may have."""
    value = options.get("components", default)
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= MOST_COMPONENTS:
        raise ValueError(f"components must be a whole number from 1 to {MOST_COMPONENTS}, got {value!r}")
    return int(value)


def require_memory(request: Request, sample: Strip, rank: int, *, stacks: int, matrices: int = 0) -> None:
    """Refuse a rank that the budget cannot hold, which the layout could not foresee.

    A stack is a float64 array of bands × rank × rank, and a matrix one of bands × bands.
    """
    bands = sample.values.shape[2]
    held = 8 * bands * (stacks * rank**2 + matrices * bands) + SAMPLE_BYTES * math.prod(sample.values.shape)
    if held > max(request.memory or DEFAULT_MEMORY, LEAST_RETAINED):
        # With room for the larger sample that a larger budget draws.
        needed = math.ceil(1.5 * held / 2**20)
        raise ValueError(
            f"rank {rank} in {bands} bands needs a memory budget (--memory) of {needed}MB, or a lower rank"
        )
