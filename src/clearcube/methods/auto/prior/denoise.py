"""Apply the prior: a Wiener filter for each patch, and a weighted mean where patches overlap."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, band_matmul, namespace, to_host
from clearcube.methods.auto.prior import constants as c
from clearcube.methods.auto.prior.classes import PatchClasses
from clearcube.methods.auto.prior.patches import (
    by_pieces,
    mirrored,
    overlap_add,
    patches_at,
    runs,
    window_sums,
)


@dataclass(frozen=True)
class PatchGaussian:
    """One class, in the directions in which both its signal and the noise are uncorrelated."""

    mean: np.ndarray
    analysis: np.ndarray
    """(values, directions): from a centred patch to coefficients with the noise of one pixel."""
    synthesis: np.ndarray
    """(directions, values): the way back."""
    signal: np.ndarray
    """The variance of the scene in each direction."""
    unseen: float
    """What the class's few members could not show, as a share of the noise variance."""

    def filter(self, patches: Array, noise: Array, variance: bool) -> tuple[Array, ...]:
        """The patches' weights, their weighted noise, and if asked their weighted error variances."""
        xp, length = namespace(patches), patches.shape[1]
        signal, synthesis = asarray_like(patches, self.signal), asarray_like(patches, self.synthesis)
        patches -= asarray_like(patches, self.mean)
        gain = signal / (signal + noise[:, None])
        patches -= ((patches @ asarray_like(patches, self.analysis)) * gain) @ synthesis
        passed = gain @ xp.vecdot(synthesis, synthesis)
        share = explained(xp.vecdot(patches, patches) / noise, length - passed)
        weight = 1 / (noise * (1 + passed + (1 - share) * length))
        patches *= (weight * share)[:, None]
        if not variance:
            return weight, patches
        error = gain @ synthesis**2 + (self.unseen + 1 - share)[:, None]
        return weight, patches, error * (weight * noise)[:, None]


def explained(energy: Array, freedom: Array) -> Array:
    """The share of a residual that is noise: all, unless its energy is past the reach of a chi-square."""
    xp = namespace(energy)
    reach = freedom + c.MISFIT_SIGMAS * xp.sqrt(2 * xp.abs(freedom)) + c.MISFIT_SIGMAS**2
    return reach / xp.maximum(energy, reach)


@dataclass(frozen=True)
class PatchPrior:
    """A Gaussian mixture over patches of the first `channels`, and one Gaussian for each later channel."""

    shape: tuple[int, int]
    channels: int
    classes: PatchClasses
    gaussians: tuple[PatchGaussian, ...]
    mean: np.ndarray
    signal: np.ndarray
    """The scene's variance in each channel."""

    @property
    def halo(self) -> int:
        """Rows of context that a pixel's estimate depends on."""
        return max(self.shape)

    def denoise(self, images: Array, scale: Array, *, variance: bool = False) -> tuple[Array, Array | None]:
        """(rows, cols, channels) images under noise of this standard deviation, and their error variance."""
        xp = namespace(images)
        noise = (
            xp.minimum(xp.maximum(xp.astype(scale, images.dtype), c.SCALE_RANGE[0]), c.SCALE_RANGE[1]) ** 2
        )
        outputs = [xp.empty_like(images) for _ in range(1 + variance)]
        piece = partial(self._denoise_piece, variance=variance)
        by_pieces(piece, outputs, images, noise[..., None], halo=self.halo, pixels=c.PIECE_PIXELS)
        return outputs[0], outputs[1] if variance else None

    def _denoise_piece(self, images: Array, noise: Array, variance: bool) -> tuple[Array, ...]:
        xp = namespace(images)
        parts = self._by_patches(images[..., : self.channels], noise, variance)
        if self.channels == images.shape[2]:
            return parts
        weak = images[..., self.channels :]
        share = noise / (noise + asarray_like(images, self.signal[self.channels :]))
        removed = (weak - asarray_like(images, self.mean[self.channels :])) * share
        fit = explained(xp.vecdot(removed, removed) / noise[..., 0], xp.sum(share, axis=2))[..., None]
        later = (weak - fit * removed, noise * (1 - fit * share)) if variance else (weak - fit * removed,)
        return tuple(xp.concat(pair, axis=2) for pair in zip(parts, later, strict=True))

    def _by_patches(self, images: Array, noise: Array, variance: bool) -> tuple[Array, ...]:
        xp, (height, width), (rows, cols, _) = namespace(images), self.shape, images.shape
        if rows < height or cols < width:
            parts = self._by_patches(mirrored(images, *self.shape), mirrored(noise, *self.shape), variance)
            return tuple(part[height : height + rows, width : width + cols, :] for part in parts)

        # A pixel far noisier than its neighbours would spoil their patches, so it is first drawn toward them.
        precision = mirrored(1 / noise, 1, 1)
        support = window_sums(precision, 3, 3)
        capped = xp.minimum(noise, c.SCALE_STEP**2 * 9 / support)
        if not isinstance(images, np.ndarray) or (capped < noise).any():
            nearby = window_sums(mirrored(images, 1, 1) * precision, 3, 3) / support
            excess = noise - capped
            spread = asarray_like(images, self.signal[: self.channels]) + capped
            images = nearby + (images - nearby) * (spread / (spread + excess))

        table, down = runs(images, width), rows - height + 1
        patch_noise = xp.reshape(window_sums(capped, height, width), (-1,)) / (height * width)
        probes = np.split(self.classes.probes, height)
        probed = sum(band_matmul(table[i : i + down, ...], probe) for i, probe in enumerate(probes))
        labels = to_host(self.classes.label(xp.reshape(probed, (patch_noise.shape[0], -1)), patch_noise))
        order = np.argsort(labels.astype(np.int16), kind="stable")
        members = np.split(order, np.cumsum(np.bincount(labels, minlength=len(self.gaussians)))[:-1])
        filtered = [
            gaussian.filter(
                patches_at(table, corners, height),
                xp.take(patch_noise, asarray_like(table, corners)),
                variance,
            )
            for gaussian, corners in zip(self.gaussians, members, strict=True)
            if corners.size
        ]
        slots = np.empty((down, cols - width + 1), dtype=np.intp)
        slots.flat[order] = np.arange(order.size)
        weight, *sums = (xp.concat(parts) for parts in zip(*filtered, strict=True))
        total = overlap_add(xp.tile(weight[:, None], (1, height * width)), slots, height, width)
        removed, *error = (overlap_add(part, slots, height, width) / total for part in sums)
        return images - removed, *error
