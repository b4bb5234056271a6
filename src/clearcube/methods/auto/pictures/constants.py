"""The constants of the model for pictures. A ring is the DCT frequencies of a block at one whole radius."""

BLOCK = 8
"""Pixels on a side of the blocks that noise is measured in: enough to show a camera's coarse grain."""
MOST_BLOCKS, FEWEST_BLOCKS = 12_000, 60
"""Blocks: the most that are sampled, and the fewest whose calm share still gives a level."""
CALM_SHARE = 0.3
"""The share of the blocks, by least contrast, that is taken to show the noise."""
BUSY_SHARES = (0.5, 0.9)
"""The blocks between these quantiles of contrast show the scene's texture without its few hard edges."""
CONTRAST_POWER = 5
"""Contrast weighs a frequency by this inverse power of 1 + its radius: the scene shows in the lowest."""
BRIGHTNESS_BINS, BIN_BLOCKS = 12, 200
"""Knots of the curve of noise against brightness, and the blocks that each needs."""
LEVEL_QUANTILE = 0.25
"""This quantile stands for a bin's blocks, and for the bins: texture only ever adds."""
LEVEL_RANGE = (0.25, 1.6)
"""Of the usual level. Gamma and shot noise stay within it; a bin with more has no calm blocks."""
LEVEL_DOUBT = 1.2
"""Where noise is white, the most by which a bin's level is lowered toward the trend of all bins."""
CLIPPED_SHARE = 0.05
"""A block is clipped if this share of one band's values is at an end of the picture's range."""
FEWEST_UNCLIPPED = 0.1
"""The share of the blocks that must be free of clipping to be measured by themselves."""
TEXTURE_WEIGHT = 0.3
"""The share of the busy blocks' texture that is expected in the blocks that set a bin's level."""
FACTOR_ROUNDS, FACTOR_EDGE = 20, 1.3
"""Steps of the factor analysis between bands, and the multiple of the noise variance that makes a factor."""
COARSE_RATIO = 1.5
"""Noise is coarse if rings 5 and 6 have this many times the power of the last."""
CAMERA_RATIO = 2.0
"""Colours were interpolated if, in the weakest, rings 2 and 3 have this many times the power of the last."""
GREY_RATIO = 100.0
"""Three bands are copies of one if their strongest direction has this many times the power of the weakest."""
FLAT_TOP = 0.3
"""Toward low frequencies, log power may rise in a ring by this share of its rise over the two before."""
MEAN_POWER, MEAN_STEPS = 0.8, (1.3, 8.0)
"""A block's mean hides its noise, so the last step in power, within these bounds, goes on to this power."""
COARSE_ORIENTATION, FINE_ORIENTATION = (0.7, 1.15), (0.8, 1.45)
"""Spreads of log(horizontal / vertical energy) over which trust in noise falls from whole to none. Gaussian
noise has 0.5, compressed noise 0.7, and grass or cloth 1.2. The finest grain is the last to be doubted."""
EVEN_QUANTILE, EVEN_RATIO = 0.1, 0.08
"""Noise is everywhere: this quantile of the variance in 2 × 2 pixels is about a fifth of its mean. Between
letters it is far less, and below this ratio the noise is lowered in proportion."""
COLOUR_MARGIN, GREY_MARGIN = 1.5, 1.25
"""A camera's own processing calms flat areas most. The noise elsewhere is this many times theirs."""
NOISE_FLOOR = 1e-5
"""In standard units: rounding in float32."""
PATCH_VALUES, SIDES = 140, (2, 7)
"""Values in a patch, about, and the bounds of its side in pixels. A picture has patches enough for these."""
EFFORT, EFFORT_BANDS = 2, 6
"""At full size, the prior takes this many times the patches and classes of a cube's, up to so many bands.
With more, the fit may only serve to choose the cube's model."""
HALVINGS, WHITE_HALVINGS = 2, 1
"""At a quarter of the size a patch spans 28 pixels: the widest blotches of colour, and the longest halo.
White noise has no blotches."""
SMALLEST_HALF = 48
"""Pixels on a side that a half-size picture needs to be worth a prior of its own."""
TILE, GROUP = 16, 16
"""Patches on a side of the tiles that are sorted into groups, and in a group. Both are powers of two."""
GROUP_VALUES = 55
"""In a patch of a group, about. Larger ones find too few of their like in a tile."""
PILOT_TRUST = 1.1
"""The scene's covariance in a group over that of the first estimate, which has lost some detail."""
ROUNDING = 1e-6
"""Of a covariance, added to its diagonal: what keeps its inverse safe in float32."""
DEVICE_TILES = 16
"""Rows of tiles that a GPU takes at once."""
FLAT_SIDE = 5
"""Pixels on a side of a square of equal values that can hold no noise."""
FAR_SPECK = 2.0
"""A speck is evidence if it is this many times its neighbours' range, plus the usual range, beyond them."""
LEAST_SPECK = 0.4
"""In standard units, about a sixth of the picture's range: what a far speck adds to that. Grit has less."""
FEWEST_SPECKS, SPECK_SHARE = 8, 3e-4
"""Far specks that are needed both above and below, in number and as a share of the values. Stars are all
bright, and full stops all dark."""
STUCK_SHARE = 0.3
"""Specks are stuck if this share of the far ones, both above and below, have one value."""
IMPULSE_SIGMAS = 4.5
"""A value is an impulse beyond this many times the mean error of prediction around it."""
REPAIR_ROUNDS = 3
"""Each round finds impulses that others hid, and fills one more pixel of a gap."""
FEWEST_FILLING_BANDS, SPECTRA_PER_BAND = 6, 3
"""The bands, and the whole spectra for each, that are needed to predict a band from the others. Fewer
bands than materials say less than the neighbours do."""
FILL_STEPS = 4
"""Of conjugate gradients, which are exact for a pixel with this many gaps."""
SHORTEST_LINE = 24
"""Pixels: a shorter line is no evidence of a dead detector or a stripe."""
STRIPE_CORRELATION = 0.25
"""Independent offsets give neighbouring steps a correlation of -0.5, and a scene a positive one. Stripes
need minus this, between the two halves of their lines."""
STRIPE_SIGMAS = 4.0
"""Standard errors that this correlation needs; a band needs half of both if all bands together have them."""
STRIPE_ISOTROPY = 1.6
"""Without its stripes, a picture's steps across and along them agree within this factor. A table's do not."""
FAINTEST_STRIPES = 0.15
"""Of the mean step between pixels. A fainter pattern is the trace of a mosaic or of compression."""
STRIPE_REACH = 12
"""Lines on each side that an offset is measured against, at most."""
LONE_SIGMAS, LONE_REACH = 3.0, 2
"""A lone stripe is this many usual steps from the median of the lines this far to each side."""
LONE_AGREEMENT = 0.5
"""In every quarter of its length, a lone stripe has at least this share of its mean offset."""
LONE_SPILL = 0.6
"""The lines around a lone stripe depart from their median by this share of its offset, in all. A lens
spreads a line of the scene further."""
FEWEST_LONE, LONE_SHARE = 4, 0.01
"""Lone stripes that are needed, in number and as a share of the lines. Both signs must occur: rules and
roads are all darker than their ground, or all brighter."""
ERROR_PLACES, ERROR_ROWS = 4, 12
"""Places in the sample, and rows at each, that are denoised to tell the error to expect."""
NAMED_LEVELS = 1.35
"""The ratio of loud to quiet noise from which its change with brightness is reported."""
