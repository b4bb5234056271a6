"""Mode products of tensors, or of stacks of them. Modes count from the end: -1, -2 and -3."""

import numpy as np


def mode_product(tensor: np.ndarray, matrix: np.ndarray, mode: int) -> np.ndarray:
    """`tensor` with `matrix` (..., new, old) applied along `mode`."""
    *stack, first, second, third = tensor.shape
    if mode == -1:
        return (tensor.reshape(*stack, -1, third) @ matrix.mT).reshape(*stack, first, second, -1)
    if mode == -2:
        return matrix[..., None, :, :] @ tensor
    return (matrix @ tensor.reshape(*stack, first, -1)).reshape(*stack, -1, second, third)


def unfold(tensor: np.ndarray, mode: int) -> np.ndarray:
    """The matrix with one row for each index of `mode`."""
    return np.moveaxis(tensor, mode, -3).reshape(*tensor.shape[:-3], tensor.shape[mode], -1)


def principal_axes(tensor: np.ndarray, mode: int) -> tuple[np.ndarray, np.ndarray]:
    """The squared singular values of the unfolding, largest first, and its left vectors as columns."""
    matrix = unfold(tensor, mode)
    energy, axes = np.linalg.eigh(matrix @ matrix.mT)
    return np.maximum(energy[..., ::-1], 0), np.ascontiguousarray(axes[..., ::-1])
