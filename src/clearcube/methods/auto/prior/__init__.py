"""The spatial prior: small patches of the coefficient images come from a mixture of Gaussians.

patches   cuts images into patches and puts them together again
classes   says which Gaussian a patch belongs to
learn     fits the Gaussians to noisy patches
denoise   applies their Wiener filters
"""

from clearcube.methods.auto.prior.denoise import PatchPrior
from clearcube.methods.auto.prior.learn import learn_prior

__all__ = ["PatchPrior", "learn_prior"]
