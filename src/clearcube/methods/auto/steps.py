"""A result with only some of the steps, made from the full result and the parts that it removed."""

from clearcube.engine.arrays import Array, assign, namespace
from clearcube.engine.contract import Wanted


def chosen_steps(
    values: Array, denoised: Array, stripes: Array | None, faults: Array | None, wanted: Wanted
) -> Array:
    """What no chosen step touches comes back exactly."""
    xp, destriped = namespace(values), values if stripes is None else values - stripes
    base = destriped if "destripe" in wanted.steps else values
    strength = wanted.strength * ("denoise" in wanted.steps)
    cube = base + strength * (denoised - destriped) if strength else xp.asarray(base, copy=True)
    if faults is not None:
        assign(cube, denoised + (base - destriped) if "repair" in wanted.steps else values, where=faults)
    return cube


def variance_left(
    variance: Array, noise: Array, removed: Array, stripes: Array | None, faults: Array | None, wanted: Wanted
) -> Array:
    """The error variance of `chosen_steps`, from that of the full result and that of the noise."""
    xp, strength = namespace(variance), wanted.strength * ("denoise" in wanted.steps)
    left = (1 - strength) ** 2 * xp.maximum(noise - variance, 0.0)
    if faults is not None:
        left = xp.where(faults, 0.0 if "repair" in wanted.steps else removed**2, left)
    if stripes is not None and "destripe" not in wanted.steps:
        left += stripes**2
    return variance + left
