"""The constants of the spatial prior."""

PATCH_VALUES = 90
"""Values in a patch, about. More need more members than a class of a small scene has."""
LARGEST_SIDE = 4
"""Pixels. It bounds the halo."""
PATCH_CHANNELS = 32
"""Channels in a patch. Later ones are weak, and gain too little from neighbours for what they would cost."""
MOST_PATCHES = 40_000
"""Patches to learn from. Twice as many gain a few hundredths of a decibel."""
CLASS_PATCHES = 300
"""Patches for each class: about three for each value of a patch."""
MOST_CLASSES = 48
"""Each class costs an eigendecomposition."""
CLASS_COMPONENTS = 18
"""Principal components that decide a patch's class. With more, the classes begin to fit the noise."""
BATCH_PATCHES = 4000
"""Patches in one step of EM; their products stay in the cache."""
EM_STEPS = 10
"""Twice as many gain 0.03 dB."""
START_POWER = 0.4
"""The power of a component's variance that weighs it at the start of EM; 0.5 is plain distance."""
TEMPERATURE = 1.5
"""Divides the log densities, so that a patch near a border teaches the classes on both sides."""
LEAST_SHARE = 0.05
"""A patch with a smaller share in a class is left out of its covariance, to save time."""
NARROWEST_CLASS = 1e-4
"""Share of a component's variance that every class has, which keeps log densities exact in float32."""
WHITE_SHARE = 0.02
"""Share of the noise variance that every direction of a patch has, so that whitening is bounded."""
MISFIT_SIGMAS = 2.0
"""Standard deviations of a chi-square by which a residual may exceed the noise and still be removed whole."""
BLANK_RATIO = 10.0
"""A pixel with this many times the noise of its surroundings is filled from them before it enters a patch."""
SCALE_RANGE = (1e-6, 1e6)
"""Noise levels whose squares and their inverses are safe in float32."""
UNSEEN = 0.06
"""Signal lost under a class's Marchenko-Pastur edge, as a share of the most that can hide there."""
PIECE_VALUES, PIECE_CHANNELS = 600_000, 40
"""Values filtered at once, counting at least so many channels: few enough for the cache, and enough to hide
the overhead of a call for each class."""
FEW_CHANNELS = 12
"""Beyond so many channels, the prior takes fewer patches, classes, components and steps."""
