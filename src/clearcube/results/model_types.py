"""The only classes that a model file can hold, each under a tag that never changes.

Each is a dataclass or a named tuple, stored by its fields' names. So that old files still open, a class may
move or be renamed if this table follows it, and it may gain a field that has a default. Any other change
needs a new tag, or a new `model_file.VERSION` that converts the old. The files in `tests/results/models`
hold every tag, and their test fails if one no longer opens or filters as well as it did.
"""

TYPES = {
    "finding": "engine.contract:Finding",
    "unchanged": "methods.unchanged:Unchanged",
    "auto.cube": "methods.auto.cube:CubeModel",
    "auto.subspace": "methods.auto.subspace:Subspace",
    "auto.band_noise": "methods.auto.band_noise:BandNoise",
    "auto.pixel_noise": "methods.auto.pixel_noise:PixelNoise",
    "auto.faults": "methods.auto.faults:FaultMixture",
    "auto.direction": "methods.auto.stripes.lines:Direction",
    "auto.check": "methods.auto.check:NoiseCheck",
    "auto.prior": "methods.auto.prior.denoise:PatchPrior",
    "auto.patch_gaussian": "methods.auto.prior.denoise:PatchGaussian",
    "auto.patch_classes": "methods.auto.prior.classes:PatchClasses",
    "picture.model": "methods.auto.pictures.model:PictureModel",
    "picture.faults": "methods.auto.pictures.faults:Faults",
    "picture.level_curve": "methods.auto.pictures.noise:LevelCurve",
    "picture.line_offsets": "methods.auto.pictures.stripes:LineOffsets",
    "picture.pyramid": "methods.auto.pictures.pyramid:Pyramid",
    "ggmm.noise_mixture": "methods.ggmm.generalized:NoiseMixture",
    "ggmm.generalized_mixture": "methods.ggmm.model:GeneralizedMixture",
    "ggmm.ggmm": "methods.ggmm.model:Ggmm",
    "mgmm.mgmm": "methods.mgmm.model:Mgmm",
    "mgmm.gaussian_wishart": "methods.mgmm.wishart:GaussianWishart",
}
