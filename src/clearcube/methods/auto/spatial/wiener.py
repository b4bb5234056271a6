"""Wiener filters for groups of patches, (groups, members, length), in white noise of unit variance."""

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace
from clearcube.methods.auto.spatial.groups import mean_member


def learn_and_filter(noisy: Array) -> tuple[Array, Array]:
    """Filter each large group by a Gaussian learned from its own noisy members.

    A sample eigenvalue e, at g = length / members, gets the gain √((e − 1 − g)² − 4g) / e above the
    Marchenko-Pastur edge and none below: the best shrinkage for a spiked covariance.
    Also returns the noise that each group lets through, in dimensions.
    """
    xp = namespace(noisy)
    _, members, length = noisy.shape
    ratio = length / members
    centred = noisy - mean_member(noisy)
    strengths, directions = xp.linalg.eigh(centred.mT @ centred / members)
    strengths = xp.clip(strengths, (1 + ratio**0.5) ** 2, None)
    gains = xp.sqrt(xp.abs((strengths - 1 - ratio) ** 2 - 4 * ratio)) / strengths
    removed = (directions * (1 - gains)[:, None, :]) @ directions.mT
    return noisy - centred @ removed, xp.sum(gains, axis=1)


def filter_by_pilot(noisy: Array, pilot: Array, trust: float) -> tuple[Array, Array]:
    """Filter each small group by the Gaussian of an earlier estimate of the same patches, times `trust`.

    With the centred pilot A and K = (A Aᵀ + λ)⁻¹, the estimate is pilot + ((noisy − pilot) Aᵀ − λ) K A.
    That inverts members × members, not length × length, and only a small correction is ever rounded.
    """
    xp = namespace(noisy)
    members = noisy.shape[1]
    centred = pilot - mean_member(pilot)
    gram = centred @ centred.mT
    ridge = members / trust + 1e-6 * xp.linalg.trace(gram)
    diagonal = ridge[:, None, None] * asarray_like(noisy, np.eye(members))
    inverse = xp.linalg.inv(gram + diagonal)
    estimate = (((noisy - pilot) @ centred.mT - diagonal) @ inverse) @ centred
    estimate += pilot
    return estimate, xp.clip(members - ridge * xp.linalg.trace(inverse), 0.0, None)
