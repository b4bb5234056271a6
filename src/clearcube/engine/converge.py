"""The one convergence loop."""

from collections.abc import Callable
from dataclasses import dataclass

from clearcube.engine.arrays import Progress


@dataclass(frozen=True)
class Run[State]:
    """Where an iteration ended."""

    state: State
    iterations: int
    converged: bool


def converge[State](
    step: Callable[[State], tuple[State, float]],
    state: State,
    *,
    tolerance: float,
    max_iter: int,
    progress: Progress | None = None,
) -> Run[State]:
    """Repeat `step`, which returns the next state and its relative change, until that is small."""
    for iteration in range(1, max_iter + 1):
        state, change = step(state)
        if progress:
            progress(iteration / max_iter)
        if change <= tolerance:
            return Run(state, iteration, converged=True)
    return Run(state, max_iter, converged=False)
