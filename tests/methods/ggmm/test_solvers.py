import numpy as np
import pytest
from scipy import optimize

from clearcube.linalg.conjugate import conjugate_gradient
from clearcube.methods.ggmm.almf import CLIP, LOOKAHEAD_EVERY, STEPS, Adam, almf
from clearcube.methods.ggmm.generalized import NoiseMixture
from clearcube.methods.ggmm.reweighted import Matrix, reweighted

RIDGE = np.array([0.3, 0.5])


def problem(shape):
    rng = np.random.default_rng(0)
    left, right = 2 * rng.standard_normal((30, 2)), 2 * rng.standard_normal((20, 2))
    mixture = NoiseMixture(
        np.ones((20, 1)), np.array([1.5]), np.array([shape]), np.tile([0, 1], (20, 1)), 0.1
    )
    matrix = Matrix(
        left @ right.T + rng.uniform(-1.5, 1.5, (30, 20)), 1.0 * (rng.random((30, 20)) > 0.1), mixture
    )

    def objective(left, right):
        losses = -np.log(mixture.misfit(matrix.values - left @ right.T).density) * matrix.present
        return losses.sum() + (np.sum(left**2 @ RIDGE) + np.sum(right**2 @ RIDGE)) / 2

    return matrix, objective, (left + rng.normal(0, 0.1, left.shape), right)


@pytest.mark.parametrize("shape", [0.6, 1.0, 2.0, 4.0, 10.0])
def test_no_reweighted_step_raises_the_objective(shape):
    matrix, objective, factors = problem(shape)
    values = [objective(*factors)]
    for _ in range(10):
        factors = reweighted(matrix, *factors, RIDGE)
        values.append(objective(*factors))
    assert np.diff(values).max() < 1e-2
    assert values[-1] < values[0] - 5


@pytest.mark.parametrize("shape", [1.2, 2.0, 4.0])
def test_both_solvers_reach_the_fit_that_scipy_finds(shape):
    matrix, objective, factors = problem(shape)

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
            factors = solver(matrix, *factors, RIDGE)
        np.testing.assert_allclose(factors[0] @ factors[1].T, best[0] @ best[1].T, atol=0.08)


def path(gradients):
    """Where Adam stands after each gradient, for an entry with a standard error of 2."""
    state, places = Adam(np.zeros(1), np.zeros(1), np.full(1, 2.0)), []
    for step, gradient in enumerate(gradients, 1):
        state = state.stepped(np.array([gradient]), step)
        places.append(state.fast[0])
    return np.array(places)


def test_lookahead_falls_back_halfway_at_every_fifth_step():
    # A steady gradient of one standard error gives Adam the direction 1 / (1 + ε), which is a half.
    strides = (1 + np.cos(np.pi * np.arange(STEPS) / STEPS)) / 2
    places = path([-0.5] * STEPS)
    np.testing.assert_allclose(places[: LOOKAHEAD_EVERY - 1], np.cumsum(strides)[: LOOKAHEAD_EVERY - 1])
    ends = np.s_[LOOKAHEAD_EVERY - 1 :: LOOKAHEAD_EVERY]
    np.testing.assert_allclose(places[ends], np.cumsum(strides)[ends] / 2)


def test_clipping_keeps_one_wild_gradient_from_stalling_the_later_steps():
    steady = [-2.0] * (STEPS - 1)
    wild = path([1e6, *steady])
    np.testing.assert_array_equal(wild, path([CLIP / 2, *steady]))
    assert wild[-1] > 0.3 * path([-2.0, *steady])[-1]


def test_conjugate_gradients_solve_each_rows_system_even_beside_a_zero_one():
    rng = np.random.default_rng(0)
    roots = rng.standard_normal((3, 5, 9))
    systems, right = roots @ roots.mT, rng.standard_normal((3, 5)) * [[1], [0], [1]]
    solution = conjugate_gradient(
        lambda x: np.einsum("nij,nj->ni", systems, x), lambda x: x / 9, right, tolerance=1e-20, max_iter=20
    )
    np.testing.assert_allclose(solution, np.linalg.solve(systems, right[..., None])[..., 0], atol=1e-8)
