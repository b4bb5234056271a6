"""The only classes that a model file can hold, each under a tag that never changes.

Each is a dataclass or a named tuple, stored by its fields' names. So that old files still open, a class may
move or be renamed if this table follows it, and it may gain a field that has a default. Any other change
needs a new tag, or a new `model_file.VERSION` that converts the old.
"""

TYPES = {
    "finding": "engine.contract:Finding",
    "unchanged": "methods.unchanged:Unchanged",
    "engine.extent": "engine.fill:Extent",
    "engine.missing_rule": "engine.missing:MissingRule",
    "engine.units": "engine.units:Units",
    "auto.cube_model": "methods.auto.cube:CubeModel",
    "auto.wishes": "methods.auto.model:Wishes",
    "auto.band_mixture": "methods.auto.noise.bands:BandMixture",
    "auto.detectors": "methods.auto.noise.stripes:Detectors",
    "auto.picture_model": "methods.auto.picture:PictureModel",
    "auto.sensor": "methods.auto.screen:Sensor",
    "auto.subspace": "methods.auto.subspace:Subspace",
    "ggmm.noise_mixture": "methods.ggmm.generalized:NoiseMixture",
    "ggmm.generalized_mixture": "methods.ggmm.model:GeneralizedMixture",
    "ggmm.ggmm": "methods.ggmm.model:Ggmm",
    "mgmm.mgmm": "methods.mgmm.model:Mgmm",
    "mgmm.gaussian_wishart": "methods.mgmm.wishart:GaussianWishart",
}
