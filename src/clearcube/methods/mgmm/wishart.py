"""A Bayesian mixture of full-covariance Gaussians over each pixel's noise spectrum.

    π ~ Dirichlet(α₀)        Λ_k ~ Wishart(W₀ₖ, ν₀ₖ)        μ_k ~ N(0, (β₀ Λ_k)⁻¹)

Prior and posterior have the same form, `GaussianWishart`. Arrays carry the component on their first axis.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import digamma, gammaln, multigammaln

from clearcube.engine.converge import converge

# A small α₀ lets a component that is not needed fall empty.
CONCENTRATION = 1e-3
LEAST_HOLD = 2.0


@dataclass(frozen=True)
class GaussianWishart:
    """A distribution over the weights, means and precisions of the mixture."""

    concentration: np.ndarray
    """α"""
    mean: np.ndarray
    """m"""
    mean_strength: np.ndarray
    """β"""
    degrees: np.ndarray
    """ν"""
    scatter: np.ndarray
    """W⁻¹"""

    @cached_property
    def covariance(self) -> np.ndarray:
        """E[Λ]⁻¹"""
        return self.scatter / self.degrees[:, None, None]

    @cached_property
    def precision(self) -> np.ndarray:
        """E[Λ]"""
        return np.linalg.inv(self.covariance)

    @cached_property
    def scatter_log_det(self) -> np.ndarray:
        return np.linalg.slogdet(self.scatter)[1]

    @property
    def weights(self) -> np.ndarray:
        """E[π]"""
        return self.concentration / self.concentration.sum()

    @property
    def log_weights(self) -> np.ndarray:
        """E[ln π]"""
        return digamma(self.concentration) - digamma(self.concentration.sum())

    @property
    def log_det(self) -> np.ndarray:
        """E[ln |Λ|]"""
        bands = self.mean.shape[1]
        halves = (self.degrees[:, None] - np.arange(bands)) / 2
        return digamma(halves).sum(axis=1) + bands * np.log(2) - self.scatter_log_det

    @property
    def log_peak(self) -> np.ndarray:
        """E[ln π_k N(e | μ_k, Λ_k⁻¹)] at e = m_k."""
        bands = self.mean.shape[1]
        return self.log_weights + (self.log_det - bands * np.log(2 * np.pi) - bands / self.mean_strength) / 2

    def updated(self, counts: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> GaussianWishart:
        """The posterior from this zero-mean prior, given Σ r, Σ r E[e] and Σ r E[e eᵀ] of the noise e."""
        strength = self.mean_strength + counts
        mean = sums / strength[:, None]
        scatter = self.scatter + squares - mean[:, :, None] * sums[:, None, :]
        return GaussianWishart(self.concentration + counts, mean, strength, self.degrees + counts, scatter)

    def expected_log_likelihood(self, counts: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> float:
        """E[ln p(noise, Z | π, μ, Λ)], from the same statistics."""
        around = counts[:, None] * self.mean - 2 * sums
        distance = np.sum(self.precision * (squares + self.mean[:, :, None] * around[:, None, :]))
        return float(counts @ self.log_peak - distance / 2)

    def divergence(self, prior: GaussianWishart) -> float:
        """KL(self ‖ prior), for a prior of zero mean."""
        bands = self.mean.shape[1]
        dirichlet = gammaln(self.concentration.sum()) - gammaln(prior.concentration.sum())
        dirichlet += np.sum(gammaln(prior.concentration) - gammaln(self.concentration))
        dirichlet += (self.concentration - prior.concentration) @ self.log_weights
        ratio = prior.mean_strength / self.mean_strength
        offsets = np.einsum("ki,kij,kj->k", self.mean, self.precision, self.mean)
        gaussian = bands * (ratio - 1 - np.log(ratio)) + prior.mean_strength * offsets
        wishart = (self.degrees - prior.degrees) * (self.log_det - bands * np.log(2))
        wishart += self.degrees * self.scatter_log_det - prior.degrees * prior.scatter_log_det
        wishart += np.sum(prior.scatter * self.precision, axis=(1, 2)) - bands * self.degrees
        wishart += 2 * (multigammaln(prior.degrees / 2, bands) - multigammaln(self.degrees / 2, bands))
        return float(dirichlet + np.sum(gaussian + wishart) / 2)


def make_prior(
    counts: np.ndarray, variances: np.ndarray, measured: np.ndarray, strength: float
) -> GaussianWishart:
    """A prior around noise of `variances`, for components of about `counts` pixels.

    A free covariance would swallow the scene, so ν₀ counts for `strength` pixels for each one of the scene,
    and never for fewer than `LEAST_HOLD`. Below that, the prior's correlation moves from none to that of the
    covariance `measured`, so that a lone component's is still shrunk by 1 + strength.
    """
    components, bands = variances.shape
    held = max(strength, LEAST_HOLD) * counts.sum()
    trust = max(1 - strength / LEAST_HOLD, 0) / (1 + strength) * held / (bands + held)
    deviations = np.sqrt(np.diag(measured))
    correlation = trust * measured / np.outer(deviations, deviations) + (1 - trust) * np.eye(bands)
    roots = np.sqrt((bands + held) * variances)
    return GaussianWishart(
        concentration=np.full(components, CONCENTRATION),
        mean=np.zeros_like(variances),
        mean_strength=np.full(components, counts.sum()),
        degrees=np.full(components, bands + held),
        scatter=roots[:, :, None] * correlation * roots[:, None, :],
    )


def group_by_level(residual: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Shares and per-band variances of up to `most` kinds of pixel, from residuals of about unit variance.

    This is a mixture of diagonal Gaussians. It gains a component, from the pixels that it fits worst, for as
    long as the Bayesian information criterion improves. NaN marks a gap.
    """
    pixels, bands = residual.shape
    # float32 halves the memory that each step reads, and the steps are bound by that.
    gaps = np.isnan(residual)
    squares = np.where(gaps, 0, np.square(residual, dtype=np.float32))
    # Only the pixels that have gaps differ in which bands they count.
    gappy = np.flatnonzero(gaps.any(axis=1))
    absent = gaps[gappy].astype(np.float32)

    def estimate(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # One imagined pixel of unit variance keeps a small component from collapsing.
        counts = shares.sum(axis=0) + 1
        by_kind = shares.T.astype(np.float32)
        seen = np.maximum(counts[:, None] - by_kind[:, gappy] @ absent, 1)
        return counts / counts.sum(), (by_kind @ squares + 1) / seen

    def step(state: tuple[np.ndarray, np.ndarray]) -> tuple[tuple[np.ndarray, np.ndarray], float]:
        weights, variances = estimate(state[0])
        logs = np.log(variances.T)
        joint = np.log(weights) - (squares @ (1 / variances.T).astype(np.float32) + logs.sum(axis=0)) / 2
        joint[gappy] += absent @ logs.astype(np.float32) / 2
        evidence = np.logaddexp.reduce(joint, axis=1)
        return (np.exp(joint - evidence[:, None]), evidence), abs(np.mean(evidence - state[1]))

    (shares, evidence), _ = step((np.ones((pixels, 1)), np.zeros(pixels)))
    for _ in range(1, most):
        worst = (evidence <= np.quantile(evidence, 0.1))[:, None]
        split = np.hstack([shares * ~worst, worst])
        more = converge(step, (split, evidence), tolerance=1e-3, max_iter=40).state
        if np.sum(more[1] - evidence) < (bands + 1) * np.log(pixels) / 2:
            break
        shares, evidence = more
    return estimate(shares)
