from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted_factors import low_rank
from scipy import stats

from clearcube.engine.contract import Strip
from clearcube.methods.mgmm import variational
from clearcube.methods.mgmm.model import assign
from clearcube.methods.mgmm.wishart import make_prior

UPDATES = [
    variational.update_noise,
    variational.update_coefficients,
    variational.update_basis,
    variational.update_centre,
    variational.update_gamma,
    variational.rebalance,
    variational.settle,
]


def problem(seed, gaps, shape=(8, 8, 7), rank=3):
    """Two kinds of correlated noise, and a posterior that starts far from the truth."""
    rng = np.random.default_rng(seed)
    bands = shape[2]
    noise = rng.standard_normal(shape) @ (np.eye(bands) + 0.7 * np.eye(bands, k=1))
    values = low_rank(shape, 2, seed) + noise * rng.choice([0.2, 0.6], (*shape[:2], 1))
    missing = rng.random(shape) < gaps
    strip = Strip(np.where(missing, 0, values), missing)
    counts = np.full(2, shape[0] * shape[1] / 2)
    prior = make_prior(counts, np.outer([0.1, 0.4], np.ones(bands)), np.cov(noise.reshape(-1, bands).T), 0.5)
    q = variational.begin(
        prior,
        replace(prior, concentration=counts),
        np.zeros(bands),
        rng.standard_normal((bands, rank)),
        np.zeros((bands, rank, rank)),
        np.ones(rank),
    )
    return strip, variational.update_gamma(variational.update_basis(assign(q, strip)))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    seed=st.integers(0, 1000),
    gaps=st.sampled_from([0, 0.2]),
    order=st.lists(st.sampled_from([*UPDATES, assign]), min_size=12, max_size=12),
)
def test_no_single_update_lowers_the_bound_in_any_order(seed, gaps, order):
    strip, q = problem(seed, gaps)
    for update in [*UPDATES, assign, *order]:
        before = variational.elbo(q)
        q = assign(q, strip) if update is assign else update(q)
        # Gaps are filled by an iteration that stops just short of its optimum.
        slack = 0.02 if gaps and update is assign else 1e-6
        assert variational.elbo(q) >= before - slack, update.__name__


@pytest.mark.parametrize(
    ("update", "field"),
    [
        (variational.update_coefficients, "gain"),
        (variational.update_coefficients, "shift"),
        (variational.update_coefficients, "covariance"),
        (variational.update_basis, "basis"),
        (variational.update_basis, "basis_covariance"),
        (variational.update_gamma, "gamma_rate"),
        *((variational.update_noise, name) for name in ("concentration", "mean", "degrees", "scatter")),
    ],
)
def test_each_update_lands_on_a_maximum_of_the_bound(update, field):
    q = update(variational.update_noise(problem(0, 0.2)[1]))
    for factor in (0.99, 1.01):
        if update is variational.update_noise:
            moved = replace(q, noise=replace(q.noise, **{field: getattr(q.noise, field) * factor}))
        else:
            moved = replace(q, **{field: getattr(q, field) * factor})
        assert variational.elbo(moved) < variational.elbo(q)


def test_the_bound_equals_a_monte_carlo_average_of_scipys_densities():
    strip, q = problem(3, 0.15, shape=(4, 5, 4), rank=2)
    q = assign(variational.sweep(q), strip)
    pixels, missing = strip.values.reshape(-1, 4), strip.missing.reshape(-1, 4)
    assigner = variational.assigner(q)
    filled, shares = assigner._assign(pixels - q.centre, missing)
    rng = np.random.default_rng(0)

    def draw(distribution):
        value = distribution.rvs(random_state=rng)
        return value, np.sum(distribution.logpdf(value))

    def log_ratio():
        """ln p(Y, θ) − ln q(θ) at one draw of θ, with the sum over z done exactly."""
        gamma, log_q = draw(stats.gamma(q.gamma_shape, scale=1 / q.gamma_rate))
        total = stats.gamma.logpdf(gamma, variational.VAGUE, scale=1 / variational.VAGUE).sum() - log_q
        basis, log_q = zip(
            *map(draw, map(stats.multivariate_normal, q.basis, q.basis_covariance, strict=True)), strict=True
        )
        total += stats.norm.logpdf(basis, scale=gamma**-0.5).sum() - sum(log_q)
        weights = rng.dirichlet(q.noise.concentration)
        total += stats.dirichlet.logpdf(weights, q.prior.concentration)
        total -= stats.dirichlet.logpdf(weights, q.noise.concentration)
        for k in range(2):
            precision, log_q = draw(stats.wishart(q.noise.degrees[k], np.linalg.inv(q.noise.scatter[k])))
            total += (
                stats.wishart.logpdf(precision, q.prior.degrees[k], np.linalg.inv(q.prior.scatter[k])) - log_q
            )
            covariance = np.linalg.inv(precision)
            mean, log_q = draw(
                stats.multivariate_normal(q.noise.mean[k], covariance / q.noise.mean_strength[k])
            )
            total += stats.multivariate_normal.logpdf(mean, cov=covariance / q.prior.mean_strength[k]) - log_q

            width = np.sqrt(assigner.gap_variance[k])
            y = filled[k] + missing * rng.normal(0, width, missing.shape)
            wobble = rng.multivariate_normal(np.zeros(2), q.covariance[k], len(y))
            u = filled[k] @ q.gain[k].T + q.shift[k] + wobble
            each = stats.multivariate_normal.logpdf(y - u @ np.transpose(basis), mean, covariance)
            each += stats.norm.logpdf(u, scale=gamma**-0.5).sum(axis=1) + np.log(weights[k] / shares[k])
            each -= stats.multivariate_normal.logpdf(wobble, cov=q.covariance[k])
            each -= (missing * stats.norm.logpdf(y, filled[k], width)).sum(axis=1)
            total += shares[k] @ each
        return total

    draws = [log_ratio() for _ in range(400)]
    assert stats.sem(draws) < 0.3
    assert variational.elbo(q) == pytest.approx(np.mean(draws), abs=3 * stats.sem(draws))
