"""Apply the prior: a Wiener filter for each patch, and a weighted mean where patches overlap."""

from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.prior.classes import PatchClasses
from clearcube.methods.auto.prior.patches import (
    by_pieces,
    cover,
    mirrored,
    overlap_add,
    patches_at,
    runs,
    window_sums,
)


@dataclass(frozen=True)
class PatchGaussian:
    """One class, in the directions along which both its signal and the noise are uncorrelated."""

    mean: np.ndarray
    analysis: np.ndarray
    """(values, directions): from a centred patch to coefficients with the noise variance of one value."""
    synthesis: np.ndarray
    """(directions, values): the way back."""
    signal: np.ndarray
    """The variance of the scene in each direction."""
    unseen: float
    """The signal that the class had too few members to show, as a share of the noise variance."""

    def filter(self, patches: Array, noise: Array, variance: bool) -> tuple[Array, ...]:
        """Turn patches into their noise. Gives how many values' worth is left, and perhaps each's share."""
        xp, synthesis = namespace(patches), asarray_like(patches, self.synthesis)
        signal = asarray_like(patches, self.signal)
        gain = signal / (signal + noise)
        patches -= asarray_like(patches, self.mean)
        coefficients = patches @ asarray_like(patches, self.analysis)
        coefficients *= gain
        patches -= coefficients @ synthesis
        # Both factors are finite, yet BLAS may raise the invalid flag on so narrow a product.
        with np.errstate(invalid="ignore"):
            passed = gain @ xp.vecdot(synthesis, synthesis)
        return (passed, gain @ synthesis**2 + self.unseen) if variance else (passed,)


@dataclass(frozen=True)
class PatchPrior:
    """A Gaussian mixture over patches of the first channels, and one Gaussian for each later channel."""

    shape: tuple[int, int]
    classes: PatchClasses
    gaussians: tuple[PatchGaussian, ...]
    coherence: float
    """How many values of a patch share one sample of the noise."""
    own_weight: np.ndarray
    """For each channel of a patch, the usual weight of a value in its own estimate."""
    mean: np.ndarray
    signal: np.ndarray
    """The scene's variance in every channel."""

    @property
    def halo(self) -> int:
        """Rows of context that a pixel's estimate depends on."""
        return max(self.shape)

    def denoise(self, images: Array, scale: Array, *, variance: bool = False) -> tuple[Array, Array | None]:
        """(rows, cols, channels) images freed of noise of this level, and their error variance."""
        xp, (least, most) = namespace(images), c.SCALE_RANGE
        noise = xp.minimum(xp.maximum(xp.astype(scale, images.dtype), least), most)[..., None] ** 2
        outputs = [xp.empty_like(images) for _ in range(1 + variance)]
        by_pieces(
            partial(self._denoise_piece, variance=variance),
            outputs,
            images,
            noise,
            halo=(self.halo, self.halo),
        )
        return outputs[0], outputs[1] if variance else None

    def _denoise_piece(self, images: Array, noise: Array, variance: bool) -> tuple[Array, ...]:
        xp, strong = namespace(images), self.own_weight.size
        images, noise, doubt = self._fill_blanks(images, noise)
        fit, removed, *error = self._by_patches(images[..., :strong], noise, variance)
        if strong < images.shape[2]:
            signal = asarray_like(images, self.signal[strong:])
            share = noise / (noise + signal)
            weak = (images[..., strong:] - asarray_like(images, self.mean[strong:])) * share
            removed = xp.concat([removed, weak], axis=2)
            error = [xp.concat([part, signal * share], axis=2) for part in error]
        # Squared, because a pixel that stands out from its class is far more often scene than noise.
        own_fit = _explained(xp.vecdot(removed, removed)[..., None] / noise, images.shape[2], 1.0) ** 2
        share = xp.minimum(fit, own_fit)
        removed *= share
        return images - removed, *(part + (1 - share) * noise + doubt for part in error)

    def _by_patches(self, images: Array, noise: Array, variance: bool) -> tuple[Array, ...]:
        """How well the classes explain each pixel, what to remove, and if asked the error variance."""
        xp, (height, width), (rows, cols, channels) = namespace(images), self.shape, images.shape
        if rows < height or cols < width:
            parts = self._by_patches(mirrored(images, *self.shape), mirrored(noise, *self.shape), variance)
            return tuple(part[height : height + rows, width : width + cols, :] for part in parts)

        patch_noise = window_sums(noise, height, width) / (height * width)
        slots, sorted_noise, (removed, passed, *left) = self._filter(images, patch_noise, variance)
        length = height * width * channels
        fit = _explained(xp.vecdot(removed, removed) / sorted_noise, length - passed, self.coherence)
        weight = 1 / (sorted_noise * xp.sqrt(1 + passed + (1 - fit) * length))
        removed *= weight[:, None]
        left = [part * (weight * sorted_noise)[:, None] for part in left]

        places = xp.reshape(slots, (-1,))
        weight, fit = (xp.reshape(xp.take(part, places), patch_noise.shape) for part in (weight, fit))
        total = cover(weight, height, width)
        fit = cover(weight * fit, height, width) / total
        # A patch has one noise level. Changing it back at one value is a rank-one update of the filter.
        assumed = cover(weight * patch_noise, height, width) / noise
        total = total + (assumed - total) * asarray_like(images, self.own_weight)
        return fit, *(overlap_add(part, slots, height, width) / total for part in (removed, *left))

    def _fill_blanks(self, images: Array, noise: Array) -> tuple[Array, Array, Array]:
        """Draw a pixel that would swamp its patches toward its neighbours; also its new noise and error."""
        xp, precision = namespace(images), mirrored(1 / noise, 1, 1)
        support = window_sums(precision, 3, 3)
        blank = noise * support > 9 * c.BLANK_RATIO**2
        if isinstance(blank, np.ndarray) and not blank.any():
            return images, noise, 0.0
        nearby = window_sums(mirrored(images, 1, 1) * precision, 3, 3) / support
        signal = asarray_like(images, self.signal)
        share = xp.where(blank, noise / (noise + signal), 0.0)
        return images + (nearby - images) * share, xp.where(blank, 9 / support, noise), signal * share

    def _filter(self, images: Array, noise: Array, variance: bool) -> tuple[Array, Array, list[Array]]:
        """Sort the patches by class: where each one went, their noise, and what their filters return."""
        xp, (height, width), (rows, cols, _) = namespace(images), self.shape, noise.shape
        table = runs(images, width)
        # Each row of a patch has its own part of the probes, and one product serves them all.
        probes = asarray_like(table, np.hstack(np.split(self.classes.probes, height)).T)
        parts = xp.reshape(
            probes @ xp.reshape(table, (-1, table.shape[2])).T, (height, -1, table.shape[0] * cols)
        )
        labels = self.classes.likeliest(
            reduce(add, (parts[i, :, i * cols : (i + rows) * cols] for i in range(height)))
        )
        order = np.argsort(labels, kind="stable")
        slots = np.empty_like(order)
        slots[order] = np.arange(order.size)
        order, slots = asarray_like(noise, order), asarray_like(noise, slots.reshape(rows, cols))
        noise = xp.take(xp.reshape(noise, (-1,)), order)
        patches, ends = patches_at(table, order, height), np.cumsum(np.bincount(labels)).tolist()
        left = [
            gaussian.filter(patches[start:end, :], noise[start:end, None], variance)
            for gaussian, start, end in zip(self.gaussians, [0, *ends], ends, strict=False)
            if end > start
        ]
        return slots, noise, [patches, *(xp.concat(parts) for parts in zip(*left, strict=True))]


def _explained(energy: Array, expected: Array, coherence: float) -> Array:
    """The share of a residual that is noise: all, unless its energy is beyond the reach of a chi-square."""
    reach = (
        expected + c.MISFIT_SIGMAS * (2 * coherence * abs(expected)) ** 0.5 + coherence * c.MISFIT_SIGMAS**2
    )
    return reach / namespace(energy).maximum(energy, reach)
