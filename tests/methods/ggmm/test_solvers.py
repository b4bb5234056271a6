import numpy as np
import pytest
from scipy import optimize

from clearcube.linalg.conjugate import conjugate_gradient
from clearcube.methods.ggmm.almf import almf
from clearcube.methods.ggmm.generalized import NoiseMixture
from clearcube.methods.ggmm.reweighted import Matrix, reweighted

RIDGE = np.array([0.3, 0.5])


def problem(shape):
    rng = np.random.default_rng(0)
    left, right = 2 * rng.standard_normal((30, 2)), 2 * rng.standard_normal((20, 2))
    matrix = Matrix(left @ right.T + rng.uniform(-1.5, 1.5, (30, 20)), 1.0 * (rng.random((30, 20)) > 0.1))
    mixture = NoiseMixture(np.ones(1), np.array([1.5]), np.array([shape]), blur=0.1)

    def objective(left, right):
        losses = mixture.misfit(matrix.values - left @ right.T).loss * matrix.present
        return losses.sum() + (np.sum(left**2 @ RIDGE) + np.sum(right**2 @ RIDGE)) / 2

    return matrix, mixture, objective, (left + rng.normal(0, 0.1, left.shape), right)


@pytest.mark.parametrize("shape", [0.6, 1.0, 2.0, 4.0, 10.0])
def test_no_reweighted_step_raises_the_objective(shape):
    matrix, mixture, objective, factors = problem(shape)
    values = [objective(*factors)]
    for _ in range(10):
        factors = reweighted(matrix, *factors, RIDGE, mixture)
        values.append(objective(*factors))
    assert np.diff(values).max() < 1e-2
    assert values[-1] < values[0] - 5


@pytest.mark.parametrize("shape", [1.2, 2.0, 4.0])
def test_both_solvers_reach_the_fit_that_scipy_finds(shape):
    matrix, mixture, objective, factors = problem(shape)

    def split(flat):
        return np.split(flat.reshape(-1, 2), [30])

    best = split(
        optimize.minimize(lambda x: objective(*split(x)), np.vstack(factors).ravel(), method="L-BFGS-B").x
    )
    # From near SciPy's factors, since many pairs have almost the same product.
    rng = np.random.default_rng(1)
    for solver in (reweighted, almf):
        factors = [factor + rng.normal(0, 0.1, factor.shape) for factor in best]
        for _ in range(15):
            factors = solver(matrix, *factors, RIDGE, mixture)
        np.testing.assert_allclose(factors[0] @ factors[1].T, best[0] @ best[1].T, atol=0.05)


def test_conjugate_gradients_solve_each_rows_system_even_beside_a_zero_one():
    rng = np.random.default_rng(0)
    roots = rng.standard_normal((3, 5, 9))
    systems, right = roots @ roots.mT, rng.standard_normal((3, 5)) * [[1], [0], [1]]
    solution = conjugate_gradient(
        lambda x: np.einsum("nij,nj->ni", systems, x), lambda x: x / 9, right, tolerance=1e-20, max_iter=20
    )
    np.testing.assert_allclose(solution, np.linalg.solve(systems, right[..., None])[..., 0], atol=1e-8)
