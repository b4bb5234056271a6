"""Variational Bayes for Y = U Vᵀ + E, with each row of E from a Gaussian mixture.

    y  a pixel's spectrum        u  its coefficients        z  its component, k its index
    V  the basis                 γ  the precision that a column of U shares with the same column of V

    q = Π q(z) q(u | z) q(gaps | z) · Π q(row of V) · q(π) Π q(μ_k, Λ_k) · Π q(γ)

Within a component, u is affine in y. So every update but the assignment needs only the components' moments,
and costs nothing per pixel. Each update takes a `Posterior` and returns one whose `elbo` is no lower.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import digamma, gammaln

from clearcube.linalg.conjugate import conjugate_gradient
from clearcube.methods.mgmm.spectra import Assigner, ComponentMoments
from clearcube.methods.mgmm.wishart import GaussianWishart

# ξ₀ and δ₀, the shape and rate of the vague Gamma prior on γ.
VAGUE = 1e-6
# Sweeps cost nothing per pixel, so several follow each pass over the pixels.
SWEEPS = 3


@dataclass(frozen=True)
class Posterior:
    """Every factor of q. Given z = k, u is N(gain_k y + shift_k, spread_k)."""

    prior: GaussianWishart
    noise: GaussianWishart
    centre: np.ndarray
    """What is taken from every pixel to give y."""
    moments: ComponentMoments
    gain: np.ndarray
    shift: np.ndarray
    covariance: np.ndarray
    basis: np.ndarray
    basis_covariance: np.ndarray
    """(bands, rank, rank): the covariance of each row of V."""
    gamma_shape: float
    gamma_rate: np.ndarray

    @property
    def rank(self) -> int:
        return self.basis.shape[1]

    @property
    def gamma(self) -> np.ndarray:
        """E[γ]"""
        return self.gamma_shape / self.gamma_rate

    @cached_property
    def coefficient_moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each component: Σ r E[u], Σ r E[y uᵀ] and Σ r E[u uᵀ]."""
        counts, sums, squares = self.moments[:3]
        first = np.einsum("krb,kb->kr", self.gain, sums) + counts[:, None] * self.shift
        cross = squares @ self.gain.mT + _outer(sums, self.shift)
        return (
            first,
            cross,
            self.gain @ cross + _outer(self.shift, first) + counts[:, None, None] * self.covariance,
        )

    @property
    def grams(self) -> tuple[np.ndarray, np.ndarray]:
        """E[UᵀU] and E[VᵀV]."""
        return self.coefficient_moments[2].sum(axis=0), self.basis.T @ self.basis + self.basis_covariance.sum(
            axis=0
        )

    @property
    def noise_moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Σ r, Σ r E[e] and Σ r E[e eᵀ] of e = y − V u, with the uncertainty of u and V included."""
        first, cross, second = self.coefficient_moments
        half = (self.basis @ second / 2 - cross) @ self.basis.T
        squares = self.moments.squares + half + half.mT
        bands = np.arange(len(self.basis))
        squares[:, bands, bands] += self.moments.gap_variance + np.einsum(
            "brs,krs->kb", self.basis_covariance, second
        )
        return self.moments.counts, self.moments.sums - first @ self.basis.T, squares


def elbo(q: Posterior) -> float:
    """The evidence lower bound, E[ln p(Y, everything)] + the entropy of q, with all its constants."""
    counts = q.moments.counts
    entries = counts.sum() + len(q.basis)
    log_gamma = digamma(q.gamma_shape) - np.log(q.gamma_rate)
    factors = entries * np.sum(1 + log_gamma) - q.gamma @ np.diag(sum(q.grams))
    factors += counts @ np.linalg.slogdet(q.covariance)[1] + np.linalg.slogdet(q.basis_covariance)[1].sum()
    gammas = VAGUE * np.log(VAGUE) - gammaln(VAGUE) + VAGUE * (log_gamma - q.gamma)
    gammas += gammaln(q.gamma_shape) + q.gamma_shape * (1 - digamma(q.gamma_shape))
    noise = q.noise.expected_log_likelihood(*q.noise_moments) - q.noise.divergence(q.prior)
    return float(noise + q.moments.entropy + factors / 2 + gammas.sum())


def update_noise(q: Posterior) -> Posterior:
    """q(π) and q(μ, Λ)."""
    return replace(q, noise=q.prior.updated(*q.noise_moments))


def update_coefficients(q: Posterior) -> Posterior:
    """q(u | z)."""
    weighted = q.basis.T @ q.noise.precision
    covariance = np.linalg.inv(weighted @ q.basis + _prior_precision(q))
    gain = covariance @ weighted
    return replace(q, gain=gain, shift=-np.einsum("krb,kb->kr", gain, q.noise.mean), covariance=covariance)


def update_basis(q: Posterior) -> Posterior:
    """q(V). Λ couples the means of its rows: Σ_k Λ_k V S_k + V Γ = Σ_k Λ_k Σ r (y − m_k) uᵀ."""
    first, cross, second = q.coefficient_moments
    precision = q.noise.precision
    covariance = np.linalg.inv(np.tensordot(precision.diagonal(0, 1, 2).T, second, 1) + np.diag(q.gamma))

    def multiply(flat: np.ndarray) -> np.ndarray:
        basis = flat.reshape(q.basis.shape)
        return ((precision @ basis @ second).sum(axis=0) + basis * q.gamma).reshape(1, -1)

    def precondition(flat: np.ndarray) -> np.ndarray:
        return (covariance @ flat.reshape(*q.basis.shape, 1)).reshape(1, -1)

    right = (precision @ (cross - _outer(q.noise.mean, first))).sum(axis=0).reshape(1, -1)
    step = conjugate_gradient(multiply, precondition, right - multiply(q.basis), tolerance=1e-6, max_iter=30)
    return replace(q, basis=q.basis + step.reshape(q.basis.shape), basis_covariance=covariance)


def update_centre(q: Posterior) -> Posterior:
    """The band means, which are point estimates."""
    counts, sums, _ = q.noise_moments
    pull = np.einsum("kij,kj->i", q.noise.precision, sums - counts[:, None] * q.noise.mean)
    step = np.linalg.solve(np.einsum("k,kij->ij", counts, q.noise.precision), pull)
    return replace(q, centre=q.centre + step, moments=q.moments.less(step), shift=q.shift + q.gain @ step)


def update_gamma(q: Posterior) -> Posterior:
    """q(γ)."""
    shape = VAGUE + (q.moments.counts.sum() + len(q.basis)) / 2
    return replace(q, gamma_shape=shape, gamma_rate=VAGUE + np.diag(sum(q.grams)) / 2)


def rebalance(q: Posterior) -> Posterior:
    """U A and V A⁻ᵀ for the best A, and then q(γ); the other updates take hundreds of sweeps to get there.

    The best A makes both Gram matrices diagonal, with the strongest column first, and gives the entries of
    U and V the same mean square.
    """
    of_u, of_v = q.grams
    root = np.linalg.cholesky(of_v)
    eigenvalues, turn = np.linalg.eigh(root.T @ of_u @ root)
    stretch = (q.moments.counts.sum() / len(q.basis) / eigenvalues) ** 0.25
    forward = (root @ turn * stretch)[:, ::-1]
    return update_gamma(_transformed(q, forward, np.linalg.inv(forward).T))


def sweep(q: Posterior) -> Posterior:
    """Every update but the assignment, in the paper's order."""
    return rebalance(update_basis(update_coefficients(update_noise(q))))


def settle(q: Posterior) -> Posterior:
    """Sweep, then drop the weakest columns for as long as that raises the bound.

    γ alone would shrink such a column to nothing too, but slowly.
    """
    q = update_centre(q)
    for _ in range(SWEEPS):
        q = sweep(q)
    while q.rank > 1:
        kept = np.eye(q.rank)[:, :-1]
        smaller = sweep(_transformed(replace(q, gamma_rate=q.gamma_rate[:-1]), kept, kept))
        if elbo(smaller) < elbo(q):
            break
        q = smaller
    return q


def assigner(q: Posterior) -> Assigner:
    """The best q(z) and q(gaps | z) for any pixel, given a q(u | z) that was just updated."""
    precision = q.noise.precision
    # Its inverse is Λ − Λ V gain, a difference that rounding could leave indefinite.
    inverse_prior = np.linalg.inv(_prior_precision(q))
    marginal = q.noise.covariance + q.basis @ inverse_prior @ q.basis.T
    return Assigner(
        level=q.noise.log_peak + np.linalg.slogdet(q.covariance)[1] / 2,
        centre=q.centre,
        mean=q.noise.mean,
        whitener=np.linalg.inv(np.linalg.cholesky(marginal)).mT,
        gap_variance=1 / np.diagonal(precision, axis1=1, axis2=2),
        gain=q.gain,
        commonest=int(q.noise.weights.argmax()),
    )


def begin(
    prior: GaussianWishart,
    noise: GaussianWishart,
    centre: np.ndarray,
    basis: np.ndarray,
    basis_covariance: np.ndarray,
    gamma: np.ndarray,
) -> Posterior:
    """The posterior with these global factors, before any pixel is assigned."""
    none = np.zeros(len(noise.mean))
    moments = ComponentMoments(none, 0 * noise.mean, 0 * noise.scatter, 0 * noise.mean, 0.0)
    blank = Posterior(
        prior, noise, centre, moments, none, none, none, basis, basis_covariance, 1.0, 1 / gamma
    )
    return update_coefficients(blank)


def _prior_precision(q: Posterior) -> np.ndarray:
    """For each component, what holds u to zero: γ, and the uncertainty of V."""
    return np.tensordot(q.noise.precision.diagonal(0, 1, 2), q.basis_covariance, 1) + np.diag(q.gamma)


def _transformed(q: Posterior, of_u: np.ndarray, of_v: np.ndarray) -> Posterior:
    """The posterior of U @ of_u and V @ of_v."""
    return replace(
        q,
        gain=of_u.T @ q.gain,
        shift=q.shift @ of_u,
        covariance=of_u.T @ q.covariance @ of_u,
        basis=q.basis @ of_v,
        basis_covariance=of_v.T @ q.basis_covariance @ of_v,
    )


def _outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left[:, :, None] * right[:, None, :]
