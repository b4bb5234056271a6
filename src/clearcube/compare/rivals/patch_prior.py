"""A mixture of generalized Gaussians over 8×8 grey patches, as in Deledalle, Parameswaran and Nguyen.

In each component, the coordinates of a patch along its own orthogonal axes are independent, with the
density  ν η / (2 Γ(1/ν)) exp(-|η x|^ν)  for a shape ν and a rate η that follows from the deviation.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import gamma

SIDE = 8
SHAPES = np.linspace(0.3, 2, 18)
"""The shapes that a coordinate may take. So few, that the effect of noise on each can be tabulated."""
TRAINED = Path(__file__).with_suffix(".npz")


@dataclass(frozen=True)
class PatchMixture:
    """For patches less their mean, on a scale of 0 to 1; that leaves 63 axes."""

    shares: np.ndarray
    """(components,)"""
    axes: np.ndarray
    """(components, 64, 63)"""
    deviations: np.ndarray
    """(components, 63)"""
    shape_index: np.ndarray
    """(components, 63): positions in `SHAPES`."""

    @classmethod
    def trained(cls) -> PatchMixture:
        """The prior that `scripts/train_patch_prior.py` made."""
        with np.load(TRAINED) as saved:
            return cls(
                saved["shares"], saved["axes"].astype(np.float32), saved["deviations"], saved["shape_index"]
            )


def rate(shape: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """η for a generalized Gaussian of that shape and standard deviation."""
    return np.sqrt(gamma(3 / shape) / gamma(1 / shape)) / deviation
