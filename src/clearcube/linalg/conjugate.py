"""Conjugate gradients for many positive definite systems at once, one in each row."""

from collections.abc import Callable

from clearcube.engine.arrays import Array, namespace


def conjugate_gradient(
    multiply: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    right: Array,
    *,
    tolerance: float,
    max_iter: int,
) -> Array:
    """For each row, the x that minimises x·multiply(x) / 2 − x·right. No step raises that, starting from 0.

    It stops once every row has about `tolerance` or less left to gain.
    """
    xp = namespace(right)
    tiny = xp.finfo(right.dtype).smallest_normal
    solution = xp.zeros_like(right)
    direction = precondition(right)
    left = xp.vecdot(right, direction)[:, None]
    for _ in range(max_iter):
        if xp.max(left) <= tolerance:
            break
        image = multiply(direction)
        length = left / (xp.vecdot(direction, image)[:, None] + tiny)
        solution += length * direction
        right = right - length * image
        preconditioned = precondition(right)
        left, before = xp.vecdot(right, preconditioned)[:, None], left
        direction = preconditioned + left / (before + tiny) * direction
    return solution
