"""ALMF: Adam with gradient clipping, a falling rate and Lookahead, on the objective of `reweighted`.

The weights W of the E-step stay fixed through one call. A step takes

    g_U = (W ⊙ (U Vᵀ − X)) V + U·ridge            g_V = (W ⊙ (U Vᵀ − X))ᵀ U + V·ridge

Rates and the clipping threshold are in units of each entry's standard error, so they suit any data.
"""

from dataclasses import dataclass, replace

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, bounded, namespace
from clearcube.engine.threads import blocks, parallel_map
from clearcube.methods.ggmm.reweighted import Matrix

STEPS = 20
RATE = 1.0
CLIP = 10.0
MOMENTUM_DECAY = 0.6
SECOND_MOMENT_DECAY = 0.999
# Below this gradient the steps shrink with it, which lets the factors come to rest.
EPSILON = 1.0
LOOKAHEAD_EVERY = 5
# The steps stop early once a round of Lookahead moves each factor by less than this.
AT_REST = 0.2


@dataclass(frozen=True)
class Adam:
    """One factor on its way down."""

    fast: Array
    slow: Array
    standard_error: Array
    momentum: Array | float = 0.0
    second_moment: Array | float = 0.0

    def stepped(self, gradient: Array, step: int) -> Adam:
        """The state after step number `step`, counted from 1."""
        xp = namespace(gradient)
        gradient = bounded(gradient * self.standard_error, -CLIP, CLIP)
        momentum = MOMENTUM_DECAY * self.momentum + (1 - MOMENTUM_DECAY) * gradient
        second_moment = SECOND_MOMENT_DECAY * self.second_moment + (1 - SECOND_MOMENT_DECAY) * gradient**2
        direction = (
            momentum
            / (1 - MOMENTUM_DECAY**step)
            / (xp.sqrt(second_moment / (1 - SECOND_MOMENT_DECAY**step)) + EPSILON)
        )
        rate = RATE * float(1 + np.cos(np.pi * (step - 1) / STEPS)) / 2
        fast, slow = self.fast - rate * self.standard_error * direction, self.slow
        if step % LOOKAHEAD_EVERY == 0:
            fast = slow = slow + (fast - slow) / 2
        return replace(self, fast=fast, slow=slow, momentum=momentum, second_moment=second_moment)

    def move_since(self, before: Adam) -> float:
        """The root mean square move of the slow weights."""
        return float(namespace(self.slow).mean(((self.slow - before.slow) / self.standard_error) ** 2)) ** 0.5


def almf(matrix: Matrix, left: Array, right: Array, ridge: np.ndarray) -> tuple[Array, Array]:
    """Algorithm 1 of the paper: up to `STEPS` steps for U and V together."""
    xp = namespace(left)
    cuts, decay = blocks(matrix.values), asarray_like(left, ridge)

    def weigh(rows: slice) -> tuple[Array, Array]:
        """w and w·x of the parabola w (x − fit)² / 2 that stands in for each value's loss."""
        fit = left[rows, :] @ right.T
        _, slope, weights = matrix.rows(rows).misfit(fit)
        return weights, weights * fit + slope

    weighed = list(zip(cuts, parallel_map(weigh, cuts), strict=True))

    def gradients(u: Array, v: Array) -> tuple[Array, Array]:
        def of_block(block: tuple[slice, tuple[Array, Array]]) -> tuple[Array, Array]:
            rows, (weights, weighted_values) = block
            errors = u[rows, :] @ v.T
            errors *= weights
            errors -= weighted_values
            return errors @ v, errors.T @ u[rows, :]

        of_u, of_v = zip(*parallel_map(of_block, weighed), strict=True)
        return xp.concat(of_u) + decay * u, sum(of_v) + decay * v

    left_curvature = xp.concat([weights @ right**2 for _, (weights, _) in weighed])
    right_curvature = sum(weights.T @ left[rows, :] ** 2 for rows, (weights, _) in weighed)
    u = Adam(left, left, (left_curvature + decay) ** -0.5)
    v = Adam(right, right, (right_curvature + decay) ** -0.5)
    for step in range(1, STEPS + 1):
        of_u, of_v = gradients(u.fast, v.fast)
        before, u, v = (u, v), u.stepped(of_u, step), v.stepped(of_v, step)
        if step % LOOKAHEAD_EVERY == 0 and max(map(Adam.move_since, (u, v), before, strict=True)) < AT_REST:
            break
    return u.slow, v.slow
