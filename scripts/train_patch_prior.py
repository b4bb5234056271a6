"""Train the patch prior of the rival `ggmm-epll`, and save it into the package. It takes about a minute.

    python scripts/train_patch_prior.py

It needs scikit-image, which ships these openly licensed photos:

    astronaut   NASA, public domain             coffee   Rachel Michetti, CC0
    camera      Lav Varshney, CC0               grass    linolafett, CC0
    chelsea     Stefan van der Walt, CC0        gravel   CC0Textures, CC0
    rocket      SpaceX, public domain
"""

from functools import partial

import numpy as np
from scipy.linalg import null_space
from scipy.special import gamma, gammaln
from skimage import color, data, transform, util

from clearcube.compare.rivals.patch_prior import SHAPES, SIDE, TRAINED, PatchMixture, rate
from clearcube.engine.threads import parallel_map

# How many patches each photo gives. The two textures give fewer, as whole photos seldom look like them.
PHOTOS = {
    "astronaut": 48_000,
    "camera": 48_000,
    "chelsea": 24_000,
    "coffee": 48_000,
    "grass": 8_000,
    "gravel": 8_000,
    "rocket": 24_000,
}
COMPONENTS = 48
GAUSSIAN_ROUNDS, SHAPED_ROUNDS = 20, 8
# The variance of rounding to 8 bits, below which a photo says nothing.
LEAST_VARIANCE = 1 / 255**2 / 12
ZERO_MEAN = null_space(np.ones((1, SIDE**2))).astype(np.float32)


def training_patches(rng: np.random.Generator) -> np.ndarray:
    """(patches, 63): from each photo at two sizes and in all eight orientations, less their means."""
    found = []
    for name, count in PHOTOS.items():
        photo = util.img_as_float(getattr(data, name)())
        grey = color.rgb2gray(photo) if photo.ndim == 3 else photo
        for image in (grey, transform.downscale_local_mean(grey, 2)[:-1, :-1]):
            for turned in [np.rot90(side, turns) for side in (image, image.T) for turns in range(4)]:
                windows = util.view_as_windows(turned, SIDE)
                rows, cols = rng.integers(windows.shape[:2], size=(count // 16, 2)).T
                found.append(windows[rows, cols].reshape(-1, SIDE**2))
    return np.concatenate(found).astype(np.float32) @ ZERO_MEAN


def fit(patches: np.ndarray, labels: np.ndarray, *, shaped: bool) -> PatchMixture:
    """The M step: each component's axes and deviations, and its shapes by matching moments."""
    ratios = gamma(2 / SHAPES) ** 2 / gamma(1 / SHAPES) / gamma(3 / SHAPES)
    components = []
    for label in np.flatnonzero(np.bincount(labels) > 2 * SIDE**2):
        members = patches[labels == label]
        variances, axes = np.linalg.eigh(members.T @ members / len(members))
        variances = variances + LEAST_VARIANCE
        ratio = (np.abs(members @ axes).mean(axis=0) ** 2 + LEAST_VARIANCE * ratios[-1]) / variances
        index = (
            np.abs(ratio[:, None] - ratios).argmin(axis=1) if shaped else np.full(len(axes), len(SHAPES) - 1)
        )
        components.append((len(members) / len(patches), axes, np.sqrt(variances), index))
    return PatchMixture(*map(np.array, zip(*components, strict=True)))


def costs(prior: PatchMixture, patches: np.ndarray) -> np.ndarray:
    """(components, patches): minus the log of each component's share times its density."""
    shapes = SHAPES[prior.shape_index]
    rates = rate(shapes, prior.deviations)
    constants = np.log(prior.shares) + (np.log(shapes * rates / 2) - gammaln(1 / shapes)).sum(axis=1)
    scaled_axes = (prior.axes * rates[:, None]).astype(np.float32)
    powers = [
        np.exp(shape * np.log(np.abs(patches @ axes) + 1e-9)).sum(axis=1)
        for axes, shape in zip(scaled_axes, shapes.astype(np.float32), strict=True)
    ]
    return np.array(powers) - constants[:, None]


def main() -> None:
    """Hard EM, first with Gaussians and then with free shapes."""
    rng = np.random.default_rng(0)
    patches = training_patches(rng)
    # Start from eight levels of contrast, each split at random.
    level = np.vecdot(patches, patches).argsort().argsort() * 8 // len(patches)
    labels = level + 8 * rng.integers(COMPONENTS // 8, size=len(patches))
    for turn in range(GAUSSIAN_ROUNDS + SHAPED_ROUNDS):
        prior = fit(patches, labels, shaped=turn >= GAUSSIAN_ROUNDS)
        cost = np.hstack(parallel_map(partial(costs, prior), np.array_split(patches, 100)))
        labels = cost.argmin(axis=0)
        print(f"round {turn + 1}: log-likelihood {-cost.min(axis=0).mean():.2f} a patch", flush=True)
    np.savez_compressed(
        TRAINED,
        shares=prior.shares.astype(np.float32),
        axes=(ZERO_MEAN @ prior.axes).astype(np.float16),
        deviations=prior.deviations,
        shape_index=prior.shape_index.astype(np.uint8),
    )


if __name__ == "__main__":
    main()
