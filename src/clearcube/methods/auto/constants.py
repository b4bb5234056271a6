"""The constants of the model for cubes, each with its unit and its reason. Pictures have their own.

A "spread" is a band's robust standard deviation over the scene, and σ is its noise. A share has no unit.
"""

# The fit
FEWEST_CUBE_BANDS, MANY_BANDS = 7, 21  # between them, the data decide between a cube and a picture
FEWEST_WITNESSES = 6  # directions without scene, in which a cube of few bands must show its noise
LOUDER_THAN_PICTURE = 1.2  # ratio of the two models' σ, beyond their sampling errors
FEWEST_PIXELS = 32  # with fewer, no covariance means anything
FEWEST_KNOWN = 4  # bands that a pixel must have to show its noise
PROBE_PIXELS = 2000  # enough for a band's noise to 2%
MEDIAN_PIXELS = 700  # enough for a start of it, to 5%
MOST_SWEEPS = 8  # real scenes settle in one to seven
SWEEP_TOLERANCE = 0.06  # relative change of the noise levels, which is worth about 0.02 dB
FRESH_CHANGE = 0.2  # the same, after which the kind of noise between bands is decided again
FAST_SETTLING = 1 / 3  # ratio of two sweeps' changes, under which the fit is seen to settle
FEW_FAULTS = 0.01  # share of the values imputed, under which a third sweep gains hundredths of a decibel
LOUD_FLAWS = 0.05  # σ²; fainter stripes and faults neither hide that kind nor bend the subspace
WILD = 8.0  # spreads; a value beyond is trusted only once other bands predict it
WHOLE_SHARE = 0.75  # of the pixels; if so many have no gap, the start needs no others
MISLEADING_FAULTS = 0.07  # share of a band's values; so many strays bend a plain start toward them
ROBUST_RANKS = (2, 3, 4, 4, 6, 8, 10)  # of the robust start's steps; few components cannot fit faults
ROBUST_ROUNDS = 3  # in which the rest of the sample is fitted to the last of them
SMALLEST_STRAY = 0.5  # share of a band's scatter, strays included, that the robust start leaves to the sweeps
ROUGHEST_PIXEL = 3.0  # times its noise variance, beyond which a pixel counts for less
HALO = 3  # rows of context for a strip: the reach of the largest patch, and of the check's largest square
WIDEST_SWATH = 0.85  # share of a strip's columns with data, up to which copying them out saves time
SPARE_CHANNELS = 1  # under the noise edge, where the spatial prior still finds scene

# Noise between bands
QUIETEST = 1e-6  # spreads: what float32 resolves
FACTOR_ROUNDS = 5  # Newton steps of a factor analysis; the next sweep goes on from there
NOISE_TOLERANCE = 0.007  # relative change of σ that ends them, about its sampling error
LONGEST_NEWTON_STEP = 0.3  # ratio of variances; keeps a level from jumping to zero
LEVERAGE_DOUBT = 0.05  # damps Newton where the likelihood is flat, in units of the sampling error
NEARBY_BANDS = 11  # whose median σ a band may jump to
DIFFERENCES_PER_BAND = (5, 25)  # samples: the fewest for an inverse, and the most that help
WHITE_ROUGHNESS = 0.75  # share of the noise's spatial roughness that makes a component noise-like
FEWEST_WHITE, WHITE_SHARE_OF_BANDS = 4, 0.1  # so many such components suggest noise that bands share
EXPLAINED_WHITE = 0.6  # share of them that shared noise must explain to be believed
MOST_LAGS, TAPERED_LAGS = 8, 5  # bands; resampling kernels are shorter, and end before the taper
LAG_ROUNDS = 3  # EM steps for each eigendecomposition, which costs more
WEAKEST_LAG, WEAKEST_LOBE = 0.03, 0.02  # correlations that scene under the edge can mimic, at first and later
WHITE_FLOOR = 0.02  # share of the noise variance that every direction has, so that whitening is bounded
SHARED_EDGE = 2.5  # σ²; an error in the lags lifts noise this far
CLEAR_EDGE = 1.5  # σ² from which components are counted, when the two kinds of noise are compared
QUIETEST_SHARER = 0.2  # share of the σ of the bands nearby that a band with shared noise has at least
HIGHEST_START = 1.4  # the most by which a start of shared noise is raised
OWN_SIGNAL = 0.9  # leverage of a band that is all but one component
OWN_COMPONENT = 30.0  # unpredictable spread over σ, from which float32 would lose three digits

# Noise across the image
OWN_SCALE_LIMIT = 3.0  # robust deviations by which a pixel's log variance may leave its neighbours'
EVEN_NOISE = 0.1  # deviation of the log variances; less is worth no hundredth of a decibel
QUIETEST_PIXEL = 1e-3  # share of the usual variance; bounds a pixel's weight
LOUDEST_QUANTILE, LOUDEST_MARGIN = 0.9, 3.0  # a pixel's σ beyond this multiple of this quantile is doubted
OBJECT_SIDE = 4  # pixels; that doubt is settled by neighbours so far away, and twice as far
LOUDER_THAN_NEIGHBOURS = 1.5  # variance ratio that the check grants a pixel
WEAKEST_NEIGHBOUR = 0.03  # spatial correlation that leftover scene can mimic
CORRELATION_CHANNELS = 8  # noise images for the correlation; eight give it to 0.01
NOISE_CLIP = 5.0  # σ; keeps faults out of those images

# Faults
FEWEST_JUDGES = 128  # pixels; among fewer, each has too much say in what would predict it
SPARE_WITNESSES = 5  # bands beyond the rank that must agree, since a few can agree by chance
ORDINARY_PIXEL = 6.0  # times the noise variance; in a pixel that stays rougher, strays are its material
RARE_DISTANCE = 50.0  # times the usual squared Mahalanobis distance: a material of under 2% of the pixels
SPIKE = 8.0  # times the model's error in such pixels, beyond which a lone stray is a fault all the same
SPIKE_STEPS = 5.0  # times the mean step between its pixel's bands, which it must reach too
RAREST_FAULT = 1e-7  # share of the values; puts the limit of a clean band near 6σ
FAULT_WIDTH = 15.0  # σ over which faults are spread; the limit depends only on its logarithm
CORE_REACH = 3.5  # σ within which the Gaussian core is measured
DENSE_FAULTS = 0.02  # share of strays that no Gaussian explains
SYSTEMATIC = 0.75  # share of a band's faults that the scene explains, which makes them the model's error
FIELD_SIGMAS = 2.5  # of its pixel's σ, that all values of a block must reach, for its strays to be scene
CHANCE = 1e-8  # for each value: what is rarer under independent faults is scene
WIDEST_IMPULSE = 2  # bands; a spectrometer's resolution makes any real feature wider
LONGEST_RUN = 6  # bands; longer runs of strays hold shorter ones
PURSUIT_ROUNDS, JUDGING_ROUNDS = 8, 2  # that take the worst strays first, and that judge all flags again
WORST_FIRST = 0.5  # share of the worst stray that others must reach in those first rounds
LEAST_WITNESSED = 0.1  # share of a value's precision that is left when the bands it relies on are unknown too
ECHO_BANDS = 3  # over which a fault shows in the bands that share its noise
GAP_STEPS, ROUGH_STEPS = 16, 6  # of conjugate gradients, at most: for a result, and for statistics
FEW_GAPPY_BANDS = 0.4  # share of the bands, up to which copying them out saves time
IMPUTE_TOLERANCE = 0.05  # σ², summed over a pixel, that ends them
HARDLY_KNOWN, LEAST_KNOWN = 0.05, 1e-4  # shares of a pixel's information: nothing to keep; a floor
LEVEL_PIXELS = 1500  # show a stuck level that holds 0.5% of a band
STUCK_LEVELS = 3  # in a band: salt, pepper and one more
CLUSTERED = 0.1  # excess share of near neighbours that makes a common level scene
STUCK_DISTANCE = 2.0  # usual misfits between a stuck level and what other bands predict
TELLING_BANDS = 16  # in which noise leaves no two neighbours equal
DEAD_LENGTH = 16  # equal values along a line, which noise does not give
DEAD_WIDTH = 7  # lines; anything wider is scene
DEAD_BAND_SHARE = 1 / 3  # a line that is constant in more of its bands is clipped water

# Stripes
LINE_PIXELS = 100  # of a line in its mean, which is then good to 0.1σ
FEWEST_LINE_PIXELS, FEWEST_LINES = 8, 8  # for a robust mean, and for a robust spread of the means
WILDEST_STRIPE = 30.0  # spreads at which a line's values are clipped; an empty band's stripes reach 15
PILOT_PIXELS, PILOT_REACH = 20, 3.0  # in each line, and σ: they find the cluster of its good values
PILOT_ROUNDS = 2  # of reweighting, for a cluster that slopes with the scene
PILOT_WITNESSES = 2.0  # pixels that such a slope must explain, since a bright one with a fault has its own
PILOT_STRAYS = 4.0  # pixels' worth off a level cluster, from which a slope is tried; noise gives 1.7 ± 0.5
LINE_CLIP = 3.0  # σ about that cluster: Huber's rule
CALMEST_LINE = 0.7  # σ; a smaller difference between a line's halves is chance
STRIPE_SIGMAS = 4.0  # standard errors that count as evidence
STRIPED_RATIO = 1.5  # of the lines' variance to chance; leftover scene gives less
PROUD_VARIANCE = 0.8  # of white noise that lies outside the range of its two neighbours, with a margin
FAINTEST_STRIPES = 0.005  # σ²; fainter ones are not worth a change
NEGLIGIBLE_STRIPES = 0.02  # σ²; what lies of them in the subspace costs about a tenth of a decibel
EVEN_STEP = 2.0  # σ of one row's stripe; well under what counts as not negligible
EVEN_CHANNEL = 0.3  # share of a direction's variance between adjacent rows; scenes have 0.01 to 0.25
STRIPE_REACHES = (
    1.0,
    3.5,
    7.0,
)  # variances beyond which a value counts for less, in each round of reweighting
STRIPE_STEPS = 2  # of conjugate gradients in each; the next goes on from there
MEDIAN_LINES = 400  # enough for the spread of a band's stripes to 6%
FAINTEST_ALONG, FAINT_ALONG = 0.15, 2.0  # σ² along the lines: a floor, and what a stripe's channel may have
STRIPE_EDGE = 1.2  # margin over the largest variance that chance gives a direction of dense stripes
WIDEST_STRIPE, STEADY_SHARE = 6, 0.85  # so many lines with this share of their power in common are scene
ROAD_AGREEMENT = 0.7  # the most that is asked of a road's excess agreement between adjacent bands
LANDMARK, SMOOTH_SPECTRUM = 2.0, 0.7  # times the usual squared step between lines; correlation of bands
ROAD_DOUBT = 0.1  # share of a road's own spectrum that may pass for a stripe
GAIN_CHANNELS = 3  # the strongest, along which a line's slopes show its gains
GAIN_STEPS = 4  # of conjugate gradients, for the gains of each line
GAIN_SIGMAS = 3.0  # standard errors by which stripes must follow the brightness
FEWEST_GAINS = 3  # lines that must show how one band's stripes follow it
WIDEST_GAIN, DARKEST_RESPONSE = 0.8, 0.3  # relative gains; they bound what a division amplifies
CALM_ROUNDS, CALM_CHANNELS = 5, 12  # reweightings that find where a line is calm, in the strongest channels
LONG_LINE = 300  # pixels, over which a scene averages out enough to show gains that all bands share
SHARED_SIGMAS = 3.0  # standard errors by which the halves must agree on those
SHARED_MULTIPLE = 6.0  # on shorter lines, their most over the bands' own; real detectors have 0.5 to 6
LOUD_LINE = 3.0  # times the usual line's variance, and standard deviations of such a line's stripe
SEGMENT_LENGTH = 20  # pixels of a partial stripe, whose mean is then good to 0.2σ
STEADY_IN_PARTS = 0.13  # share of the noise that segments must hold to be looked at; chance is 0.05
LEAST_IN_PARTS = 0.08  # σ² that their stripes must then have: the same, less chance

# Oblique stripes
SHORTEST_OBLIQUE = 32  # pixels a side, to resolve a ridge in the power spectrum
STRONGEST_COMPONENTS, RIDGE_CHANNELS = 12, 32  # taken out of the images that show it, and their number
RIDGE_SIGMAS = 8.0  # standard errors; thousands of slopes are tried
AGREED_SIGMAS = 2.0  # by which the halves of the median line agree; roads and fences give under 1
OBLIQUE_PITCH = 2  # lines for each pixel sideways
OBLIQUE_LENGTH = 128  # pixels, over which a resampled line stays straight
OBLIQUE_MARGIN = 2.0  # times the halves' largest difference that makes a direction striped
SHARED_OVER_BULK = (3.0, 5.0)  # times the median eigenvalue: near the noise edge, and well beyond it
MOSTLY_STRIPES = 0.7  # share of a direction's variance between the lines that needs only the first
CHANCE_MARGIN = 2.5  # times what chance explains of a channel; a strong one that slips through adds stripes
SHARED_ROUNDS = 5  # of reweighting the bands by their share of the stripes
QUIETEST_BAND = 0.08  # share of the shared stripes' mean power that any band may have
MOST_SHARED = 0.25  # spectra for each independent line; more would fit the scene
WIDEST_SHARED = 3.0  # variance over the scene for each of the steps between lines; white stripes have 0.5
PLACING_DOUBT = 0.7  # lines: the prior deviation of a pixel's place
FAINTEST_PLACING = 0.3  # information on that place, in units of the prior's, that is worth a pass

# The spatial prior
PATCH_VALUES = 90  # in a patch, about; more need more members than a class of a small scene has
LARGEST_SIDE = 4  # pixels; it bounds the halo
PATCH_CHANNELS = 24  # later ones are weak, and gain too little from neighbours for their cost
FEW_CHANNELS = 12  # beyond so many, the prior takes fewer patches, classes, components and steps
MOST_PATCHES = 40_000  # twice as many gain a few hundredths of a decibel
CLASS_PATCHES = 300  # for each class: about three for each value of a patch
MOST_CLASSES = 48  # each costs an eigendecomposition
CLASS_COMPONENTS = 18  # that decide a patch's class; with more, the classes fit the noise
BATCH_PATCHES = 4000  # in one step of EM; their products stay in the cache
EM_STEPS = 10  # twice as many gain 0.03 dB
START_POWER = 0.4  # of a component's variance, its weight at the start of EM; 0.5 is plain distance
TEMPERATURE = 1.5  # divides the log densities, so that a patch near a border teaches both classes
LEAST_SHARE = 0.05  # a patch with less in a class is left out of its covariance, to save time
NARROWEST_CLASS = 1e-4  # share of a component's variance that keeps log densities exact in float32
WHITE_SHARE = 0.02  # of the noise variance in every direction of a patch, so that whitening is bounded
MISFIT_SIGMAS = 2.0  # of a chi-square, by which a residual may exceed the noise and still be removed whole
BLANK_RATIO = 10.0  # a pixel with so many times the noise around it is first filled from its neighbours
SCALE_RANGE = (1e-6, 1e6)  # noise levels whose squares and inverses are safe in float32
UNSEEN = 0.06  # signal under a class's noise edge, as a share of the most that can hide there
PIECE_VALUES, PIECE_CHANNELS = (
    1_200_000,
    60,
)  # at once, counting at least so many channels: they fit the cache

# The check
CHECK_SIDES = (1, 2, 4)  # pixels; larger objects are made of these squares
CHECK_WIDTHS = (1.5, 4, 12)  # bands: the standard deviations of the Gaussian windows
FINE_BANDS = 96  # from so many, a spectrometer's resolution spreads any feature over two or more
ONE_BAND = 0.5  # the width of a window that holds one band
CHECK_REACH = 2.5  # widths over which a window keeps the measurement
CHECK_GROUP = 16  # narrow windows in one product, which spans only their bands
CHECK_SIGMAS = 4.4  # σ of one sum, which noise reaches once in 100,000
CHECK_POWER_SIGMAS = 8.0  # standard deviations of a pixel's summed squares, whose tail is long
CHECK_TAIL = 2.5  # gaps between the median and the 90th percentile that heavier tails reach beyond it
CHECK_PIXELS = 2500  # enough for those quantiles
CHECK_STEEPNESS = 4.0  # all is kept from a quarter above the limit's square
CHECK_EXTENT = 0.3  # share of the limit's square that other windows of a claimed square need
CHECK_BLUR = 2.0  # bands; what is smoother goes back whole, with a fifth of the noise variance

# The result
RESIDUAL_KEPT = (0.01, 0.25)  # shares: the least keeps the covariance invertible, the most costs 1 dB
RESIDUAL_RANK = 85  # components; the share is the cube of the rank over this
WRONG_CLASS = 1.15  # times the posterior variance, which takes a patch's class for certain
HIDDEN_SCENE = 0.22  # scene under the noise edge, as a share of the most that can hide there
KEPT_VARIANCE = 1e4  # σ² of a direction that must pass whole
FEWEST_IMPULSES = 3  # that are named; noise alone gives less than one
NAMED_GAIN, NAMED_STRIPES = 0.15, 0.1  # share of the offsets that names gains; σ that names a band

# The survey of a large scene
SURVEYED_ROWS = (128, 300, 1024)  # in a column's sums if the sample shows no stripes; else the least and most
SURVEY_STEP = 8  # one pixel in so many is searched for materials that the sample lacks
FEWEST_RARE = 8  # such pixels that give a direction; fewer are left to the check
